"""What a trial runs. Each kind of workload has its own parameters, checks and scripts."""
