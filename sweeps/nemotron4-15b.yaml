# NVIDIA's Nemotron-4 15B recipe leaves CUDA graphs off on H100. Would they help?
# The recipe has this switch from llmb v25.10, and is gone after v26.05.
name: nemotron4-15b
cluster: example
workload: {launcher: llmb}
params:
  recipe: pretrain_nemotron4-15b
  model_size: 15b
  dtype: fp8
  gpus: 8
  force: true    # llmb-run lists this recipe from 16 H100s up
variants:
  cuda_graph: [false, true]
slurm: {time: 25:00}
repeats: {min: 3, max: 8}
infeasible: [cuda_oom]
