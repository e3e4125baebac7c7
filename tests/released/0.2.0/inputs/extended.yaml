name: extended
cluster: cluster.yaml
workload:
  script: |
    echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"
    [ -z "$PERFSWEEP_PROFILE_DIR" ] || cp "$PLACE/traces/$MS.json" "$PERFSWEEP_PROFILE_DIR"
    echo "{\"p99\": $((MS * 2)).$PERFSWEEP_BLOCK}" >result.json
    echo "took $MS.$((PERFSWEEP_BLOCK * MS % 7))"
params: {gpus: 8}
variants: {a: {ms: 150}, b: {ms: 100}}
slurm: {time: 5:00}
repeats: 3
measure: {pattern: 'took (\S+)', better: lower, metric: latency, unit: ms}
metrics: {p99: {file: result.json, better: lower, max: 400}}
reference: {value: 110, at_least: 95%}
artifacts: [result.json]
