job_info: {job_id: "4711", launch_time: "2025-01-10T02:00:00+00:00"}
workload_info: {framework: megatron_bridge, gsw_version: "25.10", workload_type: pretrain}
model_info: {model_name: llama3.1, model_size: 8b, dtype: fp8, scale: 16, gpu_type: h100}
cluster_info: {cluster_name: elsewhere, gpus_per_node: 8}
job_config: {env_overrides: {CONFIG_OVERRIDES: --cuda_graph_impl=none}}
