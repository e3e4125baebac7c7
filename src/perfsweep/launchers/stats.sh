# Turns nsys's reports in the folder $1 into tables, which are far smaller. It fails only when there is no nsys.
cd "$1" 2>/dev/null || exit 0
[ -z "$(find . -name '*.csv' -o -name '*.csv.gz')" ] || exit 0
mapfile -t reports < <(find . -name '*.nsys-rep' | sort -V | head -n 8)
((${#reports[@]})) || exit 0
type nsys >/dev/null 2>&1 || exit 127
for report in "${reports[@]}"; do
  name=${report%.nsys-rep}
  [ -e "$name.sqlite" ] && made= || made=$name.sqlite
  nsys stats --report cuda_gpu_trace,cuda_api_sum --format csv --force-export=true "$report" | gzip -1 >"$name.csv.gz"
  rm -f -- "$made"
done
exit 0
