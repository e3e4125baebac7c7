
# A site such as Frontier binds a task to one core unless its step asks for more. A task that is alone on its node
# would then leave idle the CPUs that perfsweep has asked for. A step whose CPUs the user has a say in is left alone.

# Notes what the option $1, with the value $2, says of the step's tasks and CPUs.
note_size() {
  case $1 in
    -n | --ntasks) size[tasks]=$2 ;;
    -N | --nodes) size[nodes]=${2%%-*} ;;
    --ntasks-per-node | --tasks-per-node) size[per_node]=$2 ;;
    -c | -B | --cpu* | --hint | --exact | --exclusive | --extra-node-info) size[cpus]=yes ;;
    --ntasks-per-* | --threads-per-core | --tres-per-task) size[cpus]=yes ;;
  esac
}

has_one_task_a_node() {
  local nodes=${size[nodes]-${now[SLURM_JOB_NUM_NODES]-1}} tasks=${size[tasks]-${now[SLURM_NTASKS]-1}}
  local per_node=${size[per_node]-${now[SLURM_NTASKS_PER_NODE]-1}}
  if [ "${size[tasks]-}" = 1 ] || [ "${size[per_node]-}" = 1 ]; then return 0; fi
  [ "$per_node" = 1 ] && [ "$tasks" -le "$nodes" ] 2>/dev/null
}

unbind_a_lone_task() {
  [ "${now[PERFSWEEP_UNBIND]-}" ] || return 0
  [ -z "${size[cpus]-}${now[SRUN_CPUS_PER_TASK]-}${now[SLURM_CPU_BIND]-}${now[SLURM_HINT]-}" ] || return 0
  if has_one_task_a_node; then options+=(--cpu-bind=none); fi
}
