# A function still wins when the script or a profile puts Slurm first on PATH, as `module load slurm` does.
# Every bash that starts reads them, so they are short. Their first line keeps them out of the trace of `set -x`.
srun() {
  { local - && set +x; } 2>/dev/null
  . "${PERFSWEEP_TRIAL_DIR-}/bin/call.sh"
}
sbatch() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/sbatch" "$@"; }
salloc() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/salloc" "$@"; }
scontrol() { "$BASH" -p "${PERFSWEEP_TRIAL_DIR-}/bin/guards/scontrol" "$@"; }
# What a program prints after the script has gone to stop it is no crash. So note how long the log is by then.
_perfsweep_stopping() {
  [[ ${1-} == -0 ]] || printf '\036stop %s\n' "$(wc -c <"${PERFSWEEP_TRIAL_DIR-}/log")" >>"${PERFSWEEP_TRIAL_DIR-}/calls" || :
}
kill() {
  { local - && set +x; _perfsweep_stopping "$@"; } 2>/dev/null
  builtin kill "$@"
}
export -f srun sbatch salloc scontrol _perfsweep_stopping kill
for _perfsweep_name in pkill scancel killall; do
  type "$_perfsweep_name" &>/dev/null || continue
  eval "$_perfsweep_name() { _perfsweep_stopping \"\$@\" 2>/dev/null; command $_perfsweep_name \"\$@\"; }"
  export -f "$_perfsweep_name"
done
