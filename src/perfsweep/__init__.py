"""Find out which variant of a training job is faster on your Slurm cluster."""
