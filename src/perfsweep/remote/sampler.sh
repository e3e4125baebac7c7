
# Runs sample.sh on each of the job's nodes.
sample_gpus() {
  type nvidia-smi >/dev/null || type rocm-smi >/dev/null || exit 0
  ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
  exec bash sample.sh "$sample_seconds" "$SLURM_JOB_ID" "$SLURM_JOB_NUM_NODES"
}
