#!/usr/bin/env bash
# Runs a command of Etalon in shards, one for each task of a Slurm job array:
#
#   sbatch --array=1-8 shards.sbatch FOLDER run --suite blas -b cpu -b openblas
#   etalon report FOLDER
#
# FOLDER must be shared by the nodes. Submitting the same again continues whatever is unfinished.
#
#SBATCH --job-name=etalon
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

folder=${1:?give a folder, and then the words for etalon}
shift
count=${SLURM_ARRAY_TASK_COUNT:?submit this with --array=1-N}
index=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))

exec "${ETALON:-etalon}" "$@" --shard "$index/$count" --resume "$folder/shard-$index"
