# Any training script that prints Megatron's iteration lines: are CUDA graphs worth it?
name: cuda-graphs
cluster: example
workload:
  script: |
    srun --ntasks-per-node=8 python /lustre/me/train.py --dtype "$DTYPE" --cuda-graph-impl "$CUDA_GRAPH_IMPL"
  mounts: [/lustre/me:/lustre/me]
matrix:
  dtype: [bf16, fp8]
  gpus: [8, 16]
variants:
  graphs-on: {cuda_graph_impl: transformer_engine}
  graphs-off: {cuda_graph_impl: none}
slurm: {time: 20:00}
repeats: {min: 3, max: 6}
infeasible: [cuda_oom]
