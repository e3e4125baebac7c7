#!/bin/bash
# sample.sh SECONDS             prints the memory and heat of this node's GPUs every so often, until it is ended
# sample.sh SECONDS JOB NODES   does so on all the nodes of that job, whose record is in ./scontrol-start.txt
every=$1 job=$2 nodes=$3

# A step with --overlap takes nothing from the trial's own steps. $1 is its number of nodes.
start_step() {
  srun --jobid="$job" --overlap --mem=0 --nodes="$1" --ntasks="$1" --ntasks-per-node=1 "${@:2}" \
    --job-name=perfsweep --export=ALL bash "$0" "$every" &
}

# A step inherits the job's --gpus-per-task, --gpus and the like, and then sees only some of the GPUs, or cannot start.
# So each step names its GPUs.
sample_nodes() {
  local name names line hosts gpus fewest= sharing=()
  for name in ${!SLURM_@} ${!SRUN_@}; do
    case $name in
      SLURM_CONF* | SLURM_CLUSTERS | SLURM_WORKING_CLUSTER | SLURM_JWT) ;;
      *) unset "$name" ;;
    esac
  done
  while read -r line; do
    [[ $line =~ ^Nodes=([^ ]+).*\ GRES=(.*) ]] || continue
    hosts=${BASH_REMATCH[1]} line=,${BASH_REMATCH[2]} gpus=0
    while [[ $line =~ ,gpu(:[^:,\(]+)?:([0-9]+)\((.*) ]]; do
      gpus=$((gpus + BASH_REMATCH[2])) line=${BASH_REMATCH[3]}
    done
    ((!gpus)) || sharing[gpus]+=,$hosts
  done <scontrol-start.txt
  # At some sites, the partition alone gives a job its GPUs.
  ((${#sharing[@]})) || start_step "$nodes"
  # Slurm refuses a --gpus-per-node above the fewest that the job has on any node. A node with more gets its own step.
  for gpus in "${!sharing[@]}"; do
    hosts=${sharing[gpus]#,}
    names=($(scontrol show hostnames "$hosts"))
    if ((gpus == ${fewest:=$gpus})); then
      start_step "${#names[@]}" --nodelist="$hosts" --gpus-per-node="$gpus" --gpu-bind=none
    else
      for name in "${names[@]}"; do start_step 1 --nodelist="$name" --gpus="$gpus" --gpu-bind=none; done
    fi
  done
  wait
}

# With KILL, timeout does not wait for a program that is stuck in the driver.
ask() {
  timeout -s KILL 20 "$@"
}

# Prints the rows that the command gives, for as long as it does. The first samples come sooner, while the workload is
# still starting. A node whose tool was stuck is not asked again.
keep_sampling() {
  local rows start="${SLURMD_NODENAME:-$HOSTNAME}|$visible|"
  while sleep "$pause"; do
    rows=$("$@") || { (($? < 124)) && return || exit 0; }
    printf '%s\n' "$start${rows//$'\n'/$'\n'$start}"
    pause=$((2 * pause < every ? 2 * pause : every))
  done
}

# A row for each GPU: its index, its MiB in use, its temperature, and the fields of $1.
nvidia_rows() {
  ask nvidia-smi --query-gpu="index,memory.used,temperature.gpu$1" --format=csv,noheader,nounits
}

# The same, with the memory of the processes that now live in place of memory.used.
nvidia_rows_by_process() {
  local rows processes index uuid mebibytes rest
  local -A used=()
  rows=$(ask nvidia-smi --query-gpu="index,uuid,temperature.gpu$1" --format=csv,noheader,nounits) || return
  processes=$(ask nvidia-smi --query-compute-apps=gpu_uuid,used_memory --format=csv,noheader,nounits) ||
    (($? < 124)) || return 124
  while IFS=', ' read -r uuid mebibytes; do
    [[ ! $mebibytes =~ ^[0-9]+$ ]] || used[$uuid]=$((${used[$uuid]:-0} + mebibytes))
  done <<<"$processes"
  while IFS=', ' read -r index uuid rest; do
    echo "$index, ${used[${uuid:-none}]:-[N/A]}, $rest"
  done <<<"$rows"
}

sample_nvidia() {
  local models name rows=nvidia_rows
  models=$(ask nvidia-smi --query-gpu=name --format=csv,noheader) || (($? < 124)) || exit 0
  # The kernel manages the memory of a GH200 or GB200, and memory.used keeps the pages of processes that have ended.
  [[ ! $models =~ \ G[BH][0-9]{2} ]] || rows=nvidia_rows_by_process
  visible=$CUDA_VISIBLE_DEVICES
  # Drivers from 535 on call these fields clocks_event_reasons, and still take the old name.
  for name in clocks_throttle_reasons clocks_event_reasons ""; do
    keep_sampling "$rows" "${name:+,$name.hw_thermal_slowdown,$name.sw_thermal_slowdown}"
  done
}

# rocm-smi numbers the GPUs in an order of its own. So it counts only where all that it shows are the job's.
amd_rows() {
  local table
  table=$(ask rocm-smi --showmeminfo vram --csv) || return
  awk -F, -v ours="$SLURM_GPUS_ON_NODE" '
    $1 == "device" { for (at = 2; at <= NF; at++) if ($at == "VRAM Total Used Memory (B)") column = at }
    column && $1 ~ /^card[0-9]+$/ { rows = rows sprintf("%d, %d\n", substr($1, 5), $column / 1048576); shown++ }
    END { if (!shown || (ours && shown > ours)) exit 1; printf "%s", rows }
  ' <<<"$table"
}

exec 2>/dev/null
pause=1
if [ -n "$job" ]; then
  sample_nodes
else
  ! type nvidia-smi >/dev/null || sample_nvidia
  visible=
  ! type rocm-smi >/dev/null || keep_sampling amd_rows
fi
