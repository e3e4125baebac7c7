
# Only the job that makes this link counts. A twin, sent after a reply was lost, leaves at once.
if ! ln -sn "$SLURM_JOB_ID" claim 2>/dev/null; then
  claimant=$(readlink claim) || { echo "perfsweep: cannot write to $PWD" >&2; exit 1; }
  [ "$claimant" != "$SLURM_JOB_ID" ] || : >restarted
  exit 0
fi
if [ -e secrets ]; then
  . ./secrets
  rm -f secrets
fi
unset ${!SQUEUE_@} ${!SCANCEL_@} ${!SCONTROL_@}
# This script's variables have lower-case names. Those that the user exports too are put back for each trial.
perfsweep_put_back=$(
  for perfsweep_name in $(compgen -e); do
    [[ $perfsweep_name == *[[:upper:]]* ]] ||
      printf 'unset -v %s; export %s=%q\n' "$perfsweep_name" "$perfsweep_name" "${!perfsweep_name}"
  done
)
follows_logs= stop_after=0
# With KILL, timeout ends itself too, so it does not wait for a program that is stuck in the driver.
{
  SLURM_TIME_FORMAT=standard timeout -s KILL 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
  ! type nvidia-smi >/dev/null ||
    timeout -s KILL 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt
} 2>/dev/null </dev/null

# Puts in `left` the trial's processes that live, also those that left its process group, as torchrun's workers do.
# They bear two marks. One is in the environment, which a process that renames itself overwrites, as Ray's do.
# The other is a limit on the size of files, which is the trial's alone and far larger than any disk.
list_trial() {
  local each state
  left=()
  for each in $(exec grep -lszE "^$mark\$|Max file size +$((size_mark * 1024)) " /proc/[0-9]*/{environ,limits}); do
    each=${each//[!0-9]/}
    kill -0 "$each" && state=$(<"/proc/$each/status") || continue
    [[ $state == Name:?slurmstepd* || $state == *State:?Z*Threads:?1$'\n'* ]] || left+=("$each")
  done 2>/dev/null
}

signal_trial() {
  list_trial
  kill "-$1" -- "-$pid" "${left[@]}" 2>/dev/null
}

# Notes what the trial in the folder $1 is running: each program's words, and where it looks for its code.
note_programs() {
  local each
  list_trial
  for each in "${left[@]:0:32}"; do
    head -qc 16384 "/proc/$each/cmdline" && grep -zE '^(PATH|PYTHONPATH|LD_LIBRARY_PATH|LD_PRELOAD|PERFSWEEP_PORT)=' "/proc/$each/environ"
    printf '\0\n'
  done >>"$1/bin/programs" 2>/dev/null
}

# Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
watch_trial() {
  local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason= next_look=2
  while [ -z "$reason" ]; do
    sleep 1
    new=$(exec wc -c "$folder/log" "$folder/copied/heard" 2>/dev/null)
    if [ "$new" != "$size" ]; then
      size=$new heard=$SECONDS
      # Ever more seldom, so the last look falls in the trial's second half.
      ((SECONDS - began < next_look)) || { next_look=$((2 * (SECONDS - began))); note_programs "$folder"; }
    fi
    ((silence && SECONDS - heard > silence)) && reason=stalled
    ((limit && SECONDS - began > limit)) && reason=time_limit
  done
  echo "$reason" >"$folder/stopped"
  # A script that needs `stop_after` may answer TERM with a checkpoint, from which the next trial would resume.
  if ((stop_after)); then signal_trial KILL; else signal_trial TERM; fi
  sleep 5
  signal_trial KILL
}

# Prints the ids of the job's steps that a trial may have left.
list_steps() {
  exec squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i
}

# Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
# After the job's last trial, Slurm sees to that itself.
# Wait for the killed processes too: one may take seconds to give its GPU's memory back.
clear_trial() {
  local listed steps pause=0.05 began=$SECONDS
  until
    signal_trial KILL
    listed=
    [ "$1" = last ] || listed=$(list_steps)
    case $? in
      0 | 127) [ -z "$listed" ] || ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
      *) false ;;
    esac && ((!${#left[@]}))
  do
    [ -z "$steps" ] || scancel $steps
    ((SECONDS - began < 300)) || return 1
    sleep "$pause"
    steps= pause=1
  done
}

# Skips the trial in the folder $1, if perfsweep has left the mark $2 since the job was submitted.
skip_trial() {
  [ -e "../$2" ] && : >"$1/log" && echo "0 0 dropped" >"$1/exit"
}

# $1 is the trial's folder, $2 and $3 are as for watch_trial, and $4 is `last` for the job's last trial.
run_trial() {
  local folder=$1 status watcher sampler= cleared=yes stopped= copied= place=$4
  mark=PERFSWEEP_TRIAL=$token/$folder
  size_mark=$((2 ** 50 + $$ * 2 ** 15 + RANDOM))
  [ -z "$follows_logs" ] || prepare_following "$folder"
  ((!${#result_files[@]})) || prepare_results
  set -m
  (
    [ "$size_limit" != unlimited ] || ulimit -S -f "$size_mark"
    cd "$folder" && export "$mark" && eval "$perfsweep_put_back" && exec bash trial.sh
  ) >"$folder/log" 2>&1 </dev/null &
  pid=$!
  watch_trial "$@" &
  watcher=$!
  if ((sample_seconds)); then
    sample_gpus >"$folder/gpu-samples.txt" 2>/dev/null </dev/null &
    sampler=$!
  fi
  set +m
  [ -z "$follows_logs" ] || start_following "$folder"
  trap 'signal_trial KILL; kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; ${follows_logs:+end_following}; exit 143' TERM
  wait "$pid" 2>/dev/null
  status=$?
  { kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; wait "$watcher" $sampler; } 2>/dev/null
  # Slurm would end the last trial's steps with TERM, and a step may still be writing a log of its own.
  if ((stop_after)) || [ -e "$folder/srun-outputs" ] || [ -e "$folder/copied/named" ]; then place=; fi
  clear_trial "$place" || cleared=
  [ -z "$follows_logs" ] || end_following
  [ ! -e "$folder/copied/log" ] || copied=" +$(exec wc -c <"$folder/copied/log")"
  ((!${#result_files[@]})) || note_sizes "$folder"
  [ ! -e "$folder/stopped" ] || read -r stopped <"$folder/stopped"
  ((status == 0)) && [ -z "$stopped" ] || [ "$stopped" = reached ] || has_failed=yes
  ((status != 137 && status != 143)) || [ -n "$stopped" ] || was_killed=yes
  # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
  # The record counts only with its final line break, so half of one is never read as whole.
  echo "$status $(exec wc -c <"$folder/log") $stopped$copied" >"$folder/exit"
  if [ -z "$cleared" ]; then
    echo "perfsweep: the steps or processes of $folder would not end, so no later trial could be trusted" >&2
    exit 1
  fi
}

size_limit=$(ulimit -S -f)
