
# Runs sample.sh on each of the job's nodes. A step with --overlap takes nothing from the trial's own steps.
sample_gpus() {
  ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
  exec srun --overlap --mem=0 --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    --job-name=perfsweep --export=ALL bash sample.sh "$sample_seconds"
}
