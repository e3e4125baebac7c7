name: unreached
cluster: stranger.yaml
workload: {script: "true"}
