"""A throw-away real Slurm cluster with an SSH server, and the demo that runs on it."""
