#!/bin/bash
#SBATCH --job-name=trainer
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --exclusive
#SBATCH --time=5:00
#SBATCH --output=trainer-%j.out
set -e

source "${VENV:-.venv}/bin/activate"
export MASTER_ADDR=localhost MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000)) OMP_NUM_THREADS=1

srun bash -c '
  export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS LOCAL_WORLD_SIZE=$SLURM_NTASKS
  exec python train.py config.yaml'
