
# Prints the files below this folder that match the pattern $1, each once, however many links lead to it.
matching() {
  local IFS= name real
  local -A seen=()
  shopt -s globstar nullglob
  local names=($1)
  # ** follows no link, and a script may start in a folder of links.
  [[ $1 != '**/'* ]] || names+=(*/$1)
  for name in "${names[@]}"; do
    [[ -f $name && -r $name && $name != *[[:cntrl:]]* ]] || continue
    real=$(stat --dereference --format=%d:%i -- "$name") || continue
    [ -n "${seen[$real]}" ] || printf '%s\n' "$name"
    seen[$real]=yes
  done
}

# The checksum of the end of the first $2 bytes of the file $1.
sum_up_to() {
  local from=$(($2 > 65536 ? $2 - 65536 : 0))
  tail -c "+$((from + 1))" -- "$1" | head -c "$(($2 - from))" | cksum
}

# Notes how long the result files are before the script starts, since it may add to them. Run in the trial's folder.
note_earlier() (
  [ -L start ] || exit 0
  exec >.earlier
  cd start/ || exit 0
  for pattern in "${result_files[@]}"; do
    matching "$pattern" | while IFS= read -r name; do
      size=$(stat --dereference --format=%s -- "$name")
      printf '%s\t%s\t%s\n' "$size" "$(sum_up_to "$name" "$size")" "$name"
    done
  done
)

# Prints what the trial in the folder $1 wrote of the file $2. Lines that it added to a table get the table's heading.
own_part() {
  local size sum name
  [ ! -e "$1/.earlier" ] || while IFS=$'\t' read -r size sum name; do
    [ "$name" = "$2" ] || continue
    ((size && size < $(stat --dereference --format=%s -- "$2"))) && [ "$sum" = "$(sum_up_to "$2" "$size")" ] || break
    [[ $2 == *tfevents* || $2 == *.json || $2 == *.jsonl ]] || sed -e '/^[{[]/Q' -e '/^#/!q' -- "$2"
    tail -c "+$((size + 1))" -- "$2"
    return
  done <"$1/.earlier"
  cat -- "$2"
}

# Copies what the trial in the folder $1 wrote where it started into .taken, before the next trial can change it.
take_results() (
  local trial=$1 name size
  cd "$trial/start/" || exit
  while IFS= read -r name; do
    [ "$name" -nt "$trial/../.before" ] || continue
    # The run's own folder may lie below the one that the trials share.
    case $(realpath -- "$name") in
      "$trial"/work/*) ;;
      "${trial%/*/*}"/*) continue ;;
    esac
    mkdir -p "$(dirname "$trial/.taken/$name")"
    # A file that is too large is noted as that, and takes no more room.
    size=$(own_part "$trial" "$name" | head -c "$((most_result_bytes + 1))" | tee "$trial/.taken/$name" | wc -c)
    ((size <= most_result_bytes)) || rm -f "$trial/.taken/$name"
    printf '%s .taken/%s\n' "$size" "$name"
  done < <(for pattern in "${result_files[@]}"; do matching "$pattern"; done | sort -u)
)

# Prints the sizes of the files in this folder, a trial's, that match the pattern $1 and are not perfsweep's own.
sizes_here() {
  local name
  matching "$1" | while IFS= read -r name; do
    [[ ! -L start || ($name != start/* && $name != work/*) ]] || continue
    [[ $1 != *[*?]* || ($name -nt ../.before && ! $name =~ ^($not_results)$) ]] || continue
    stat --dereference --format='%s %n' -- "$name"
  done
}

# Leaves a mark that is no older than any file so far, and older than all later ones. Lustre keeps only whole seconds.
mark_time() {
  local try
  touch .before
  for try in {1..150}; do
    touch .after
    [ ! .after -nt .before ] || break
    sleep 0.02
  done
}

# Before each trial. The trial runs note-earlier.sh once it has made its `start`.
prepare_results() {
  { declare -p result_files; declare -f matching sum_up_to note_earlier; echo note_earlier; } >note-earlier.sh
  mark_time
}

# Notes the sizes of the result files of the trial in the folder $1, and then of others that may have been meant.
note_sizes() {
  (
    cd -P "$1" || exit
    {
      [ ! -L start ] || take_results "$PWD"
      for pattern in "${result_files[@]}"; do sizes_here "$pattern"; done
      for pattern in '*.json' '*.jsonl' '*.csv' {,'*/','*/*/','*/*/*/'}'*tfevents*'; do
        sizes_here "$pattern"
      done | head -n 20
      # These were not taken, so their size is given as `-`.
      [ ! -L start ] || for name in start/{,*/}*.{json,jsonl,csv} start/{,*/,*/*/}*tfevents*; do
        [ ! "$name" -nt ../.before ] || printf -- '- %s\n' "${name#start/}"
      done | head -n 20
    } >.sizes
  ) 2>/dev/null
}

most_result_bytes=$((32 << 20))
not_results='log|exit|failed|stopped|trial\.sh|workload\.sh|gpu-samples\.txt|(bin|copied)/.*'
