name: clusters
cluster: [cluster.yaml, second.yaml]
workload:
  script: |
    echo "size 1 took $SMALL.0$PERFSWEEP_BLOCK"
    echo "size 1024 took $LARGE.0$((PERFSWEEP_BLOCK * SMALL % 5))"
params: {gpus: 8}
variants: {ring: {small: 3, large: 20}, tree: {small: 2, large: 30}}
slurm: {time: 5:00}
repeats: 3
measure: {pattern: 'size (?P<size>\d+) took (?P<value>\S+)', better: lower, by: size}
