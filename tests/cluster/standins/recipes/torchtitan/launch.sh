#!/bin/bash
# Stands in for a recipe that llmb-run gives straight to sbatch. It has its own time limit and variables.
#SBATCH --time=02:00:00
#SBATCH --mem 0 --exclusive --comment=titan # Whole nodes.
export PIPELINE_PARALLEL_DEGREE=${PIPELINE_PARALLEL_DEGREE:-1}
export PIPELINE_PARALLEL_SCHEDULE=1F1B
srun --ntasks=1 --container-image="${IMAGE:-/images/pytorch.sqsh}" \
  --output "$LLMB_EXPERIMENT_DIR/log-torchtitan_%j_0.out" \
  bash -c "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True; echo took $PIPELINE_PARALLEL_DEGREE"
