name: cancelled
cluster: cluster.yaml
workload: {script: 'scancel "$SLURM_JOB_ID"; sleep 60'}
slurm: {time: 5:00}
repeats: 1
