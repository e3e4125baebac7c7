# A function still wins when the script or a profile puts Slurm first on PATH, as `module load slurm` does.
# Every bash that starts reads them, so they are short. Their first line keeps them out of the trace of `set -x`.
srun() {
  { local - && set +x; } 2>/dev/null
  . "${PERFSWEEP_TRIAL_DIR-}/bin/call.sh"
}
sbatch() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/sbatch" "$@"; }
salloc() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/salloc" "$@"; }
scontrol() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/scontrol" "$@"; }
# What a program prints after the script has gone to stop it is no crash.
kill() {
  { local - && set +x; [[ ${1-} == -0 ]] || "${PERFSWEEP_TRIAL_DIR-}/bin/stopping" || :; } 2>/dev/null
  builtin kill "$@"
}
export -f srun sbatch salloc scontrol kill
