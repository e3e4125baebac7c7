
# Notes the sizes of the result files, and of others that may have been meant.
note_sizes() (
  cd "$1" || exit
  for each in "${result_files[@]}" *.{json,jsonl,csv}; do
    [ ! -f "$each" ] || [ ! -r "$each" ] || stat --dereference --format='%s %n' -- "$each"
  done | head -n 100 >.sizes
) 2>/dev/null
