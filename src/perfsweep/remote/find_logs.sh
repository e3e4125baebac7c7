
# Finds the files in which a trial logs: those of `workload.log`, and those that its sruns name.
# These functions run in the trial's folder, with the options that `use_globs` sets.

use_globs() {
  shopt -s extglob globstar nullglob
  IFS=
}

# Prints a glob that matches the text $1 alone.
as_glob() {
  local at
  for ((at = 0; at < ${#1}; at++)); do
    case ${1:at:1} in
      '\') printf '%s' '[\\]' ;;
      '*' | '?' | '[' | '(') printf '[%s]' "${1:at:1}" ;;
      *) printf %s "${1:at:1}" ;;
    esac
  done
}

# Prints a glob for the files that Slurm makes of the filename pattern $1.
slurm_glob() {
  local rest=$1 symbol='^([^%]*)%[0-9]*(.)(.*)$'
  # With a backslash anywhere, Slurm replaces nothing, and drops the backslashes.
  [[ $rest != *\\* ]] || { as_glob "${rest//\\/}"; return; }
  while [[ $rest =~ $symbol ]]; do
    as_glob "${BASH_REMATCH[1]}"
    case ${BASH_REMATCH[2]} in
      j | A) printf '*(0)%s' "$SLURM_JOB_ID" ;;
      J) printf '*(0)%s?(.+([0-9]))' "$SLURM_JOB_ID" ;;
      a | b | n | s | t) printf '+([0-9])' ;;
      %) printf %% ;;
      *) printf '*' ;;
    esac
    rest=${BASH_REMATCH[3]}
  done
  as_glob "$rest"
}

# Prints a checksum of what the file $1 holds just before the offset $2. It tells appending from rewriting.
sum_before() {
  local length=$(($2 < 65536 ? $2 : 65536))
  bytes_of "$1" $(($2 - length)) "$length" | cksum
}

bytes_of() {
  dd if="$1" bs=64K iflag=skip_bytes,count_bytes skip="$2" count="$3" 2>/dev/null
}

# Notes what the files $@ hold, so that it is not taken for this trial's.
note_as_old() {
  local file size
  for file; do
    [ -f "$file" ] && [ -s "$file" ] && size=$(wc -c <"$file") || continue
    printf '%s\0' "$file" "$size" "$(stat --dereference --format=%y -- "$file")" "$(sum_before "$file" "$size")"
  done >>copied/before
}

# Notes the files that the patterns in the lists $@ match, if they are from before the trial.
note_srun_outputs() {
  local pattern file
  while read -rd '' pattern; do
    for file in $(slurm_glob "$pattern"); do
      [ ! copied/began -nt "$file" ] || note_as_old "$file"
    done
  done < <(cat -- /dev/null "$@" | sort -zu)
}

# What bin/before.sh does, in the trial's environment. The trial runs it in the folder where its script starts, just
# before the script. Its srun runs it with the argument `srun`, just before a step that names a file.
before_logging() {
  local glob
  use_globs
  if [ "$1" = srun ]; then
    cd "$PERFSWEEP_TRIAL_DIR" && note_srun_outputs srun-outputs
    return
  fi
  glob=$(named_glob) || return
  [[ ! $glob || $glob == /* ]] || glob=$(as_glob "$PWD")/$glob
  cd "$PERFSWEEP_TRIAL_DIR" || return
  # The trials of a job share its id, and so may share the files that are named by it.
  note_srun_outputs ../*/srun-outputs ../srun-output[s]
  [ -n "$glob" ] || return 0
  note_as_old $glob
  printf '%s\0' "$glob" >copied/named
}

# Prints a glob for the value of the variable named $1, which is part of `workload.log`.
variable_glob() {
  printenv "$1" >/dev/null && as_glob "${!1}" && return
  echo "perfsweep: \`workload.log\` names \$$1, which is not set when the script starts. Write the path out" >&2
  return 1
}

prepare_following() {
  mkdir -p "$1/bin" "$1/copied"
  {
    declare -f use_globs as_glob slurm_glob sum_before bytes_of note_as_old note_srun_outputs before_logging \
      variable_glob named_glob
    echo 'before_logging "${1-}"'
  } >"$1/bin/before.sh"
  : >"$1/copied/began"
}
