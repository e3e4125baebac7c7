name: second
host: 127.0.0.1
port: @PORT@
user: "@USER@"
ssh_config: none
key_file: "@SANDBOX@/ssh/id"
known_hosts: "@SANDBOX@/ssh/known_hosts"
workdir: "@PLACE@/second-work"
gpus_per_node: 8
gpu_type: h100
slurm: {account: sandbox, partition: gpu}
setup: export PLACE=@PLACE@ PATH=@PLACE@/bin:$PATH
poll_seconds: 0.3
max_queued: 2
