name: bridge
cluster: every-key-cluster.yaml
workload: {launcher: megatron-bridge, image: /lustre/images/nemo.sqsh}
params: {model: llama, recipe: llama3_8b, task: pretrain, dtype: fp8_cs, gpus: 8, bridge_dir: /lustre/Megatron-Bridge}
variants: {tp: [1, 16]}
slurm: {time: 20:00}
secrets: [HF_TOKEN]
measure: {format: megatron, steps: 35-44}
