name: bisection
cluster: cluster.yaml
workload:
  prepare: |
    echo "took=$(($TAG < 3 ? 10 : 12))"
  script: |
    echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"
    echo "took $TOOK.0$((PERFSWEEP_BLOCK * TAG % 5))"
params: {gpus: 8, tag: 1}
slurm: {time: 5:00}
measure: {pattern: 'took (\S+)', better: lower}
