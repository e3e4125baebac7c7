name: every-key
host: login.example.org
port: 22
user: me
ssh_config: none
key_file: id
known_hosts: known_hosts
workdir: /lustre/me
gpus_per_node: 8
gpu_type: h100
slurm: {account: sandbox, partition: gpu}
setup: module load slurm
poll_seconds: 0.3
transport: openssh
jump: bastion.example.org
request_gpus: false
max_time: 4h
params: {data: /lustre/data}
max_queued: 10
command_timeout: 90s
outage_wait: 1-12
file_wait: 2:00
