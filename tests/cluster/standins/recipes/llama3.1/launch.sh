#!/bin/bash
# Stands in for a recipe of Megatron-Bridge. Like the real ones, it expands its variables unquoted.
cd "$LLMB_INSTALL/workloads/pretrain_llama3.1/Megatron-Bridge" || exit
[ "$ENABLE_PROFILE" != true ] ||
  CONFIG_OVERRIDES+=" --enable_nsys --profiling_start_step=$PROFILE_START_STEP --profiling_stop_step=$PROFILE_STOP_STEP"
exec "$PYTHON" scripts/performance/setup_experiment.py --model_family_name=llama --model_recipe_name=llama3_8b \
  --gpu=h100 --num_gpus="$JOB_TOTAL_GPUS" --compute_dtype="${DTYPE/fp8/fp8_cs}" \
  --container_image="$RUN_CONF_IMAGE" --custom_mounts="$RUN_CONF_MOUNTS" \
  --account="$SBATCH_ACCOUNT" --partition="$SBATCH_PARTITION" --time_limit="$TIME_LIMIT" --log_dir="${PWD%/*}" \
  ${ADDITIONAL_SLURM_PARAMS:+--additional_slurm_params=$ADDITIONAL_SLURM_PARAMS} $CONFIG_OVERRIDES
