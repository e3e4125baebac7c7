name: search
cluster: cluster.yaml
workload:
  script: |
    ((TP * 2 >= CHUNKS)) || { echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1; }
    echo "took $((20 + 2 * TP - 3 * CHUNKS)).0$((PERFSWEEP_BLOCK * TP % 5))"
params: {gpus: 8, steps: 50}
variants: {tp: [1, 2], chunks: [1, 2, 4]}
search: {tries: 5, at_once: 3, seed: 1, screen: {steps: 15}}
slurm: {time: 5:00}
repeats: 3
measure: {pattern: 'took (\S+)', better: lower}
