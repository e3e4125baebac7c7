"""Pairs of functions: one builds a Slurm command, one reads its reply."""
