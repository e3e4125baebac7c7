
# Takes over the job that the tool submitted, if it did. Safe to repeat.
adopt() {
  local id record output
  [ ! -e adopted ] || return 0
  id=$(readlink claim)
  if [[ $id != [0-9]* ]]; then
    id=$(cat call-*/out 2>/dev/null | sed -nE 's/^- Job id: ([0-9]+) *$|^(LAUNCHED|SUBMITTED): .* jobid=([0-9]+)( .*)?$/\1\3/p' | tail -n 1)
    [ -n "$id" ] || id=$(squeue --noheader --all --states=all --user="$(id -u)" --name="$name" --format=%A | sort -n | head -n 1)
    [ -n "$id" ] || return 0
    ln -sn "$id" claim 2>/dev/null
    # The folder was sealed while the tool was at work.
    [[ $(readlink claim) != [a-z]* ]] || { scancel --quiet "$id"; return; }
  fi
  if record=$(scontrol show job "$id"); then
    [[ $record == *"JobName=$name"* ]] || scontrol update "jobid=$id" "jobname=$name"
    (umask 077 && scontrol write batch_script "$id" - >job.sh)
    output=$(sed -n 's/^ *StdOut=//p' <<<"$record")
    output=${output//%j/$id}
  else
    output=$(cat call-*/out | sed -nE 's/^(JobID: [0-9]+, Workdir: |- Local Directory: |SUBMITTED: .* workdir=)(\/.*)/\2/p' | tail -n 1)
    [ -n "$output" ] || return 0
    output=$(ls "$output"/sbatch_*_"$id".out 2>/dev/null || echo "$output/slurm-$id.out")
  fi
  ln -sfn "$output" "slurm-$id.out" && : >adopted
}

# Links the tool's files into the trial's folder, and prints the size of the log.
gather() {
  local id output workdir file log
  adopt
  id=$(readlink claim) && output=$(readlink "slurm-$id.out") || return 0
  workdir=${output%/*}
  mkdir -p "$trial/tool"
  ln -sfn "$workdir" "$trial/tool/folder"
  log=$output
  for file in "$workdir"/log-*_"$id"_*.out; do
    [ -e "$file" ] || continue
    if [[ $file == *_0.out ]]; then log=$file; else : >restarted; fi
  done
  # Until NeMo-Run's log is there, its shell's trace must not be taken for one.
  [[ $log == */sbatch_*.out ]] || ln -sfn "$log" "$trial/log"
  for file in "$workdir"/configs/*_config.yaml "$workdir/configs/ConfigContainer.yaml"; do
    [ ! -e "$file" ] || ln -sfn "$file" "$trial/tool/config.yaml"
  done
  [ ! -e "$workdir/llmb-config_$id.yaml" ] || ln -sfn "$workdir/llmb-config_$id.yaml" "$trial/tool/llmb-config.yaml"
  stat --dereference --format=%s "$log" 2>/dev/null
}

# Notes what a job that has just started runs on.
started() {
  local id
  id=$(readlink claim) && [ ! -e scontrol-start.txt ] || return 0
  scontrol --details show job "$id" >scontrol-start.txt
  # A stuck nvidia-smi may ignore TERM, and its step would then keep the nodes after the job's end.
  setsid timeout -k 5 60 srun --jobid="$id" --overlap --mem=0 --nodes=1 --ntasks=1 --job-name=perfsweep --export=ALL \
    timeout -s KILL 15 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader \
    >gpus.txt 2>/dev/null </dev/null &
  ((sample_seconds)) || return 0
  # Its steps last as long as the job.
  setsid bash "$call/sample.sh" "$sample_seconds" "$id" "$nodes" >"$trial/gpu-samples.txt" 2>/dev/null </dev/null &
}

"$1"
