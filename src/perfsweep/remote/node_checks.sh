
# Fails if a job of perfsweep that started before this one is on one of its nodes, and names those in `crowded`.
has_its_nodes_alone() {
  local earlier shared
  # Slurm gives starts in whole seconds. After this, a job that is not in the list will see that it came second.
  sleep 1
  earlier=$(list_sharers | sort -k1,1n -k2,2n | awk -v own="$SLURM_JOB_ID" '$2 == own { exit } { print $3 }' | paste -sd,)
  [ -n "$earlier" ] || return 0
  shared=$(with_their_machines "$earlier" | grep -xFf <(scontrol show hostnames "$SLURM_JOB_NODELIST")) || return 0
  echo "$shared" >crowded
  return 1
}

# Runs health.sh on each node, for at most $1 seconds. If one fails, `unhealthy` has what they all said.
is_healthy() {
  local nodes=${SLURM_JOB_NUM_NODES:-1}
  if ((nodes == 1)); then bash health.sh; else (check_each_node "$nodes" "$1"); fi >health.log 2>&1 </dev/null
  [ "$(grep -c '^perfsweep-health [^ ]* 0 ' health.log)" != "$nodes" ] || return 0
  cp health.log unhealthy
  return 1
}

# A step inherits the job's --gpus-per-task and the like, and would then see only some of the GPUs.
check_each_node() {
  local job=$SLURM_JOB_ID name gpus
  for name in ${!SLURM_@} ${!SRUN_@}; do
    case $name in
      SLURM_CONF* | SLURM_CLUSTERS | SLURM_WORKING_CLUSTER | SLURM_JWT) ;;
      *) unset "$name" ;;
    esac
  done
  gpus=$(sed -nE 's/^ *Nodes=.* GRES=.*gpu(:[^:,(]+)?:([0-9]+)\(.*/\2/p' scontrol-start.txt | sort -n | head -n 1)
  timeout -k 5 $(($2 + 20)) srun --jobid="$job" --overlap --mem=0 --nodes="$1" --ntasks="$1" --ntasks-per-node=1 \
    ${gpus:+"--gpus-per-node=$gpus" --gpu-bind=none} --cpu-bind=none --job-name=perfsweep --export=ALL bash health.sh
}
