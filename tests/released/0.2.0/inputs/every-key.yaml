name: every-key
cluster: every-key-cluster.yaml
workload:
  launcher: script
  script: srun train "$SIZE" "$DTYPE" "$GRAPHS" "$DATA"
  image: /lustre/images/train.sqsh
  mounts: [/lustre:/lustre]
  repo: https://example.org/trainer.git
  prepare: {script: echo built=yes, where: job, slurm: {time: 10:00}}
params: {gpus: 8, size: 1, ref: main}
matrix:
  dtype: [bf16, fp8]
  exclude: [{dtype: bf16}]
  include: [{dtype: nvfp4}]
variants:
  a: {graphs: on}
  b: {graphs: off, time: 30m}
  c: {graphs: local}
baseline: a
only: [a, b]
aa: false
slurm: {time: 20:00, exclusive: true}
repeats: {min: 3, max: 10}
pairing: same-nodes
margin: 0.5%
budget_gpu_hours: 500
infeasible: [cuda_oom]
secrets: [HF_TOKEN]
measure: {pattern: 'took (\S+)', better: lower, metric: latency, unit: ms, statistic: mean, warmup: 2}
retries: 1
stall_after: off
queue_deadline: 2h
confirm_wait: 3h
pair_wait: 10m
only_cases: [dtype=fp8]
longest_job: 3h
sample_gpus: 30s
artifacts: ["*.nsys-rep"]
metrics:
  p99_ms: {file: result.json, key: latency.p99, better: lower, unit: ms, max: 500}
  peak_memory_gb: {max: 75}
reference: {metric: latency, value: 780, at_least: 95%}
profile: {regressions: true, tool: nsys, steps: 2, params: {size: 2}}
