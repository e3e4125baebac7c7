# In the user's own allocation, only steps whose srun has died on this node can be a trial's.
list_steps() {
  local shown word step host pid
  shown=$(scontrol --oneliner show step "$SLURM_JOB_ID") || return
  while read -r word; do
    case $word in
      StepId=*) step=${word#*=} ;;
      SrunHost:Pid=*)
        host=${word#*=} pid=${word##*:}
        [ "${host%%[.:]*}" != "${HOSTNAME%%.*}" ] || grep -qs '^State:.[^Z]' "/proc/$pid/status" || echo "$step"
        ;;
    esac
  done < <(tr ' ' '\n' <<<"$shown")
}
# No job ends here, so Slurm clears nothing away.
trap 'trap "" TERM; [ -z "$pid" ] || clear_trial' EXIT
pid=
