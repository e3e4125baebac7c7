
# Goes on with the blocks that the run offers, after the job's own. `fit` names those that are for jobs like this one,
# and `hold` is how many seconds it waits for one.

# Puts in `time_left` the seconds until Slurm ends the job, which --time-min or an administrator may have shortened.
ask_time_left() {
  local said form='^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$'
  if [ -z "$ends_at" ] || ((SECONDS - asked_at > 5)); then
    asked_at=$SECONDS
    said=$(exec timeout -s KILL 20 squeue --noheader --jobs="$SLURM_JOB_ID" --format=%L 2>/dev/null)
    if [[ $said =~ $form ]]; then
      set -- "${BASH_REMATCH[@]}"
      ends_at=$((asked_at + 86400 * 10#0$3 + 3600 * 10#0$5 + 60 * 10#$6 + 10#$7))
    elif [ "$said" = UNLIMITED ]; then
      ends_at=$((2 ** 31))
    fi
  fi
  time_left=$((${ends_at:-0} - SECONDS))
}

has_a_node_of() {
  local node
  (($#)) || return 1
  for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST" || echo "$1"); do
    [[ " $* " != *" $node "* ]] || return 0
  done
  return 1
}

is_released() {
  : "$job_folder"/*
  [ -e "$job_folder/released" ] || [ ! -L "$job_folder/claim" ]
}

# Claims the first block on offer that it can run, and puts its folder in `block`.
# The status is 1 when there is none yet, and 2 when the job should leave.
take_block() {
  local offer offers=(../offers/*."$fit") name seconds avoid answer=1
  # perfsweep releases a job before it offers the retry of a block that its nodes spoilt.
  ! is_released || return 2
  # A node that fails every trial must not use up the run's blocks before perfsweep has seen the first.
  if [ -n "$has_failed" ]; then
    : "$block"/*
    [ -e "$block/judged" ] || return 1
  fi
  for offer in "${offers[@]}"; do
    # Each look walks all the offers, so their paths are short, and one that is known to be taken costs no system call.
    [[ ! ${gone[$offer]-} && -e $offer ]] || continue
    name=${offer%."$fit"} name=${name##*.}
    [ ! -L "$run_folder/$name/claim" ] || { gone[$offer]=yes && continue; }
    : "$run_folder/$name"/*
    read -r seconds avoid <"$offer" && [ -s "$run_folder/$name/block.sh" ] || continue
    ask_time_left
    # A block without a time limit is taken to need twice as long as the longest so far.
    ((seconds)) || seconds=$((2 * longest + 30))
    if ((seconds > time_left)) || has_a_node_of $avoid; then
      answer=2
    elif ln -sn "taken-by-${job_folder##*/}" "$run_folder/$name/claim" 2>/dev/null; then
      enter_block "$run_folder/$name" || return 2
      return 0
    fi
  done
  return "$answer"
}

enter_block() {
  local outputs
  cd "$1" || return
  [ ! -e secrets ] || rm -f secrets
  ((!sample_seconds)) || cp "$job_folder"/{sample.sh,scontrol-start.txt} .
  # The blocks of a job share its id, and so may share the files that are named by it.
  for outputs in "$block"/srun-outputs "$block"/*/srun-outputs; do
    [ ! -e "$outputs" ] || sort -zu "$outputs" >>srun-outputs
  done
  block=$1
}

# Runs the block in the current folder, and then each that it can take.
run_blocks() {
  local job_folder=$PWD run_folder=${PWD%/*} block=$PWD count=0 longest=0 since has_failed was_killed ends_at= asked_at
  local -A gone=()
  while :; do
    since=$SECONDS has_failed= was_killed=
    . ./block.sh
    trap - TERM
    # Only when the job has ended does Slurm say whether it killed a trial, and why.
    [ -z "$was_killed" ] && : >ran || break
    count=$((count + 1)) longest=$((SECONDS - since > longest ? SECONDS - since : longest)) since=$SECONDS
    until take_block; do
      (($? == 1 && SECONDS - since < hold)) || break 2
      [ -e "$job_folder/idle-$count" ] || : >"$job_folder/idle-$count"
      sleep 0.3
    done
  done
  cd "$job_folder" || return
  [ ! -e hand-on ] || hand_on
}

# Leaves this run, and becomes a job that a later step of the bisection has sent and that still waits in the queue.
# The two are then twins, and the folder's claim decides between them as ever. `steps` begins those steps' ids.
hand_on() {
  local since=$SECONDS began offer name seconds avoid name_and_limit has_begun=
  for offer in "${run_folder%/*}/$steps".*/offers; do gone[$offer]=yes; done
  scontrol update "JobId=$SLURM_JOB_ID" "JobName=$between_steps" || return
  printf -v began '%(%s)T' -1
  echo "$began" >"ended-$SLURM_JOB_ID"
  : >done
  while [ -z "$has_begun" ] && ((SECONDS - since < hold)); do
    sleep 0.3
    for offer in "${run_folder%/*}/$steps".*/offers/*.*; do
      [ -z "${gone[${offer%/*}]-}" ] && [ -s "$offer" ] || continue
      has_begun=yes name=${offer%.*} name=${offer%/offers/*}/${name##*.}
      : "$name"/*
      [[ $offer == *".$fit" && ! -L $name/claim ]] && read -r seconds avoid <"$offer" || continue
      read -ra name_and_limit 2>/dev/null <"$name/heir" || continue
      ask_time_left
      ((seconds)) || seconds=$((2 * longest + 30))
      ((seconds <= time_left)) && ! has_a_node_of $avoid || continue
      become "$name" "${name_and_limit[@]}"
    done
  done
  exit 0
}

# Runs the job.sh of the folder $1 under the name $2, for at most $3 seconds: the budget has reserved no more.
become() {
  local minutes=$(((time_left - $3) / 60))
  (($3 == 0 || minutes <= 0)) || scontrol update "JobId=$SLURM_JOB_ID" "TimeLimit-=$minutes" || exit 0
  scontrol update "JobId=$SLURM_JOB_ID" "JobName=$2" && cd "$1" || exit 0
  echo "$began" >"began-$SLURM_JOB_ID"
  export SLURM_JOB_NAME=$2
  eval "$perfsweep_put_back"
  exec bash job.sh >>"slurm-$SLURM_JOB_ID.out" 2>&1
}
