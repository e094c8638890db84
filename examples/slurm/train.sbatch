#!/bin/bash
# From a shared folder that holds on-finding: sbatch --nodes 4 train.sbatch torchrun ... train.py
#SBATCH --requeue
#SBATCH --open-mode=append

export NCCL_TAP_DIR=${TRACES:-$PWD/traces}/$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}
on_finding=${ON_FINDING:-$PWD/on-finding}
[[ -x $on_finding ]] || { echo "cannot run $on_finding" >&2; exit 2; }

# $0 is Slurm's copy of this script for this job, so it serves as a lock.
nccltap watch "$NCCL_TAP_DIR" --check --stall "${STALL:-300}" \
  --on-finding "trap '' TERM; flock ${0@Q} ${on_finding@Q}" &

# A requeue sends TERM, and once this shell ends Slurm kills on-finding, which may leave the job held.
trap '' TERM
srun nccltap run --no-report -- "$@"
status=$?

# The watch may linger. If Slurm signals it too, it ends before on-finding does, hence the lock.
kill %1 2>/dev/null
wait
flock "$0" true

# A crash can end srun before the watch has a verdict.
if ((status != 0)); then
  finding=$(nccltap report "$NCCL_TAP_DIR" --json |
    jq -c 'first(.findings[] | select(.kind == "hang" or .kind == "error"))')
  [[ -z $finding ]] || "$on_finding" <<<"$finding"
fi
exit "$status"
