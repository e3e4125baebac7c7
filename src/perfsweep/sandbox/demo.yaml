# Does capturing a training step once and replaying it beat dispatching every operation anew?
# That is the idea of CUDA graphs. This is a stand-in for them: NumPy, on a CPU.
name: demo
cluster: sandbox
workload:
  script: |
    # One core; and freed memory is kept for reuse, as PyTorch keeps it.
    export OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=16000000 MALLOC_TRIM_THRESHOLD_=500000000
    srun "$DEMO_PYTHON" -m perfsweep.sandbox.train --size "$SIZE" --mode "$MODE" --probe-folder ../..
params: {gpus: 8}
matrix:
  size: [small, large]
variants:
  eager: {mode: eager}
  replay: {mode: replay}
slurm:
  time: 2:00
  # The sandbox's nodes are all this machine. With every job taking the whole of one node, no two trials share its cores.
  nodelist: n1
# The sandbox's GPUs are only names, so there is nothing to sample.
sample_gpus: off
repeats: 8
# A machine that does other work is far noisier than a GPU node.
margin: 10%
