name: killed
cluster: cluster.yaml
workload:
  script: |
    echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"
    ((PERFSWEEP_BLOCK != 2)) || until [ -e ../../c1-b3-a1/receipt ]; do sleep 0.1; done
    while [ -e "$PLACE/hold" ] && ((PERFSWEEP_BLOCK == 3)); do sleep 0.1; done
    { echo "no checkpoint yet"; false; } | cat
    srun --nodes=1 --ntasks=1 echo "took $TOOK.0$PERFSWEEP_BLOCK"
params: {gpus: 32}
variants: {a: {took: 2}, b: {took: 3}}
slurm: {time: 5:00}
repeats: 5
measure: {pattern: 'took (\S+)', better: lower}
