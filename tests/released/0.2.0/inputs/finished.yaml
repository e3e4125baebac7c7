name: finished
cluster: cluster.yaml
workload:
  script: |
    echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"
    [ "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" != "graphs-off 2" ] || { echo "ValueError: a bad batch"; exit 1; }
    for step in 1 2 3 4; do
      echo "iteration $step/4 | elapsed time per iteration (ms): $MS.$((PERFSWEEP_BLOCK * MS % 7)) |" \
        "throughput per GPU (TFLOP/s/GPU): $((100000 / MS)).0 | global batch size: 8 | lm loss: 2.$((9 - step)) |"
    done
params: {gpus: 8}
variants: {graphs-on: {ms: 250}, graphs-off: {ms: 275}}
slurm: {time: 5:00}
repeats: 4
