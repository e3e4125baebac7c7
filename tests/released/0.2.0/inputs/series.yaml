name: series
cluster: cluster.yaml
workload:
  script: |
    . "$PLACE/speeds"
    echo "took ${!PERFSWEEP_VARIANT}0$((PERFSWEEP_BLOCK * SPREAD % 5))"
    echo "loaded 5.00$PERFSWEEP_BLOCK"
matrix: {gpus: [8]}
variants: {a: {spread: 1}, b: {spread: 2}, c: {spread: 3}}
slurm: {time: 5:00}
measure: {pattern: 'took (\S+)', better: lower}
metrics: {loaded: {pattern: 'loaded (\S+)', better: lower}}
