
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
SLURM_TIME_FORMAT=standard timeout 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt 2>/dev/null
timeout 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt 2>/dev/null

# Signals the trial's process group, and those that left it (torchrun's workers do) but bear its mark.
signal_trial() {
  local marked
  marked=$(grep -lsxzF "$mark" /proc/[0-9]*/environ | cut -d/ -f3)
  kill "-$1" -- "-$pid" $marked 2>/dev/null
}

# Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
watch_trial() {
  local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason=
  while [ -z "$reason" ]; do
    sleep 1
    new=$(wc -c <"$folder/log")
    [ "$new" = "$size" ] || size=$new heard=$SECONDS
    ((silence && SECONDS - heard > silence)) && reason=stalled
    ((limit && SECONDS - began > limit)) && reason=time_limit
  done
  echo "$reason" >"$folder/stopped"
  signal_trial TERM
  sleep 5
  signal_trial KILL
}

# Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
clear_trial() {
  local listed steps began=$SECONDS
  until
    signal_trial KILL
    listed=$(squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i)
    case $? in
      0 | 127) ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
      *) steps=; false ;;
    esac
  do
    [ -z "$steps" ] || scancel $steps
    ((SECONDS - began < 300)) || return 1
    sleep 1
  done
}

run_trial() {
  local folder=$1 status watcher cleared=yes
  mark=PERFSWEEP_TRIAL=$token/$folder
  set -m
  (cd "$folder" && export "$mark" && exec bash trial.sh) >"$folder/log" 2>&1 </dev/null &
  pid=$!
  watch_trial "$@" &
  watcher=$!
  set +m
  trap 'signal_trial KILL; kill -KILL -- "-$watcher"; exit 143' TERM
  wait "$pid"
  status=$?
  { kill -KILL -- "-$watcher"; wait "$watcher"; } 2>/dev/null
  clear_trial || cleared=
  # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
  echo "$status $(wc -c <"$folder/log") $(cat "$folder/stopped" 2>/dev/null)" >"$folder/exit.new" &&
    mv "$folder/exit.new" "$folder/exit"
  if [ -z "$cleared" ]; then
    echo "perfsweep: the steps of $folder would not end, so no later trial could be trusted" >&2
    exit 1
  fi
}

