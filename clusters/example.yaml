# Copy this file, put in your site's values, and check them with `perfsweep doctor`.
host: login.example.org          # a host name, or an alias of your SSH config
workdir: /lustre/me/perfsweep    # on a filesystem that login and compute nodes share
gpus_per_node: 8
gpu_type: h100
slurm: {account: perf, partition: gpu}
params:                          # what differs by site, so that sweep files need not
  image: /lustre/images/nemo.sqsh           # remove this line to run without a container
  bridge_dir: /lustre/me/Megatron-Bridge    # for the megatron-bridge launcher
  llmb_install: /lustre/me/llmb             # for the llmb launcher
