#!/usr/bin/env bash
# Submits toolformer to a Slurm cluster, one process a GPU. At its time limit the job saves and is requeued.
#
#   slurm.sh [OPTIONS] train --config RECIPE run_dir=SHARED_FOLDER [key.sub=value ...]
#
#   --nodes N             default 1
#   --gpus N              on each node; default 8
#   --sbatch-flag FLAG    such as --partition=gpu or --time=8:00:00; can be repeated
#   --dry-run             print the command, and submit nothing
#
# Run it in the environment where toolformer and jax[cuda13] are installed. The job inherits its variables,
# such as HF_TOKEN. The output is toolformer-JOB.log.
set -euo pipefail

# Slurm runs a copy of this file from another folder, so this part cannot use common.sh.
if [[ ${1-} == --as-job ]]; then
  # Only scancel and pre-emption signal this shell. It waits for the save, and leaves requeueing to Slurm.
  is_signalled=false status=0
  trap 'is_signalled=true' TERM
  # JAX takes 75% of a card unless told otherwise. What it leaves is for NCCL and the task's tool models.
  export XLA_PYTHON_CLIENT_MEM_FRACTION=${XLA_PYTHON_CLIENT_MEM_FRACTION:-0.92}
  # Some versions of srun do not inherit the job's --cpus-per-task.
  srun --cpus-per-task="$SLURM_CPUS_PER_TASK" toolformer "${@:2}" || status=$?
  if ((status == 75)) && ! "$is_signalled"; then scontrol requeue "$SLURM_JOB_ID"; fi
  exit "$status"
fi

# shellcheck source=launch/common.sh
. "$(dirname "$0")/common.sh"

NODES=1 GPUS=8
FLAGS=(--job-name=toolformer --output=%x-%j.log --open-mode=append --cpus-per-task=4 --mem-per-gpu=32G)
FLAGS+=(--time=24:00:00 --signal=TERM@300 --requeue)
while [[ ${1-} == -* ]]; do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --dry-run) DRY_RUN=true && shift && continue ;;
    -h | --help) usage && exit ;;
    --nodes) NODES=${2-} ;;
    --gpus) GPUS=${2-} ;;
    --sbatch-flag) FLAGS+=("${2-}") ;;
    *) die "unknown option $1; see --help" ;;
  esac
  shift 2 || die "$1 needs a value"
done
require --nodes "$NODES" '[1-9][0-9]*' 'a number'
require --gpus "$GPUS" '[1-9][0-9]*' 'a number'
(($#)) || die "give the arguments of toolformer, such as: train --config quickstart"

if ((NODES * GPUS > 1)); then set -- "$@" hosts.detect=true; fi
perform sbatch --nodes="$NODES" --ntasks-per-node="$GPUS" --gres="gpu:$GPUS" "${FLAGS[@]}" "$0" --as-job "$@"
