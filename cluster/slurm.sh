#!/usr/bin/env bash
# A sweep on a SLURM allocation. It takes the arguments of `xstance sweep`:
#
#   sbatch --nodes=2 --gpus-per-node=4 cluster/slurm.sh lambda --workspace /shared/runs
#
# Activate xstance's environment first. docs/how-to/deploy-a-cluster.md has the rest.

#SBATCH --job-name=xstance
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180

set -euo pipefail

# One node's part in the cluster. The first is the head.
# shellcheck disable=SC2317  # srun calls it
node() {
  # Socket paths end at 107 bytes, which SLURM's own TMPDIR often passes. Ray opens its folder to
  # every user, so it gets one inside ours, which stays closed.
  mkdir --mode=700 "$XSTANCE_SCRATCH"
  trap 'rm -rf "$XSTANCE_SCRATCH"' EXIT
  trap 'exit 0' TERM

  # Left to itself, Ray would count the whole machine.
  local cpus=$SLURM_CPUS_PER_TASK
  local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus))}
  local options=(
    --block --num-cpus="$cpus" --num-gpus="${SLURM_GPUS_ON_NODE:-0}"
    --object-store-memory=100000000 --min-worker-port=0 --max-worker-port=0
    --dashboard-agent-listen-port=0 --temp-dir="$XSTANCE_SCRATCH/ray"
  )
  if ((megabytes)); then options+=(--memory=$((megabytes * 1024 * 1024))); fi

  # On AMD's cards Ray refuses the variable that SLURM sets, unless HIP's own is set too.
  if [[ ${ROCR_VISIBLE_DEVICES:-} ]] && python -c 'import amdsmi' 2>/dev/null; then
    HIP_VISIBLE_DEVICES=$(seq --separator=, 0 $((SLURM_GPUS_ON_NODE - 1)))
    export HIP_VISIBLE_DEVICES
  fi

  if ((SLURM_NODEID == 0)); then
    # With this file in its home, the head does not ask cloud metadata addresses where it runs.
    echo '{}' >"$XSTANCE_SCRATCH/ray_bootstrap_config.yaml"
    # What it and its workers would look for in the real home must then be named.
    export PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
    export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
    export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
    export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}
    local port=${RAY_ADDRESS##*:}
    HOME=$XSTANCE_SCRATCH ray start --head --port="$port" --include-dashboard=false \
      --ray-client-server-port=$((port + 1)) "${options[@]}" >/dev/null &
  else
    ray start --address="$RAY_ADDRESS" "${options[@]}" >/dev/null &
  fi
  wait
}

start_cluster() {
  local head
  head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
  # Other people's jobs may share these nodes, so the port, the folder and the token are this job's.
  export RAY_ADDRESS=$head:$((20000 + SLURM_JOB_ID % 5000 * 2))
  export RAY_AUTH_MODE=token RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
  # A head reports to Ray's makers even with statistics off, unless it has no address for them.
  export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
  RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  XSTANCE_SCRATCH=$(mktemp --dry-run /tmp/xs.XXXXXXXX)
  export RAY_AUTH_TOKEN XSTANCE_SCRATCH

  # A node that is lost takes only its own part with it.
  srun --ntasks="$SLURM_JOB_NUM_NODES" --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill \
    --kill-on-bad-exit=0 --wait=0 bash -euc "$(declare -f node); node" &
  cluster=$!

  # The sweep divides the nodes that it finds, so all must be there first.
  timeout 300 python - <<'PYTHON' || { echo "Ray did not start on every node" >&2; exit 1; }
import os, socket, time
import ray

host, port = os.environ["RAY_ADDRESS"].split(":")
while socket.socket().connect_ex((host, int(port))):
    time.sleep(1)
ray.init(logging_level="ERROR")
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
PYTHON
}

cluster="" out_of_time=""
trap 'if [[ $cluster ]]; then kill "$cluster" 2>/dev/null || true; fi' EXIT
unset RAY_ADDRESS
# On one node xstance starts a Ray of its own, on loopback and within the allocation.
if ((SLURM_JOB_NUM_NODES > 1)); then start_cluster; fi

xstance sweep "$@" &
sweep=$!
trap 'out_of_time=yes; kill "$sweep"' USR1
trap 'kill "$sweep"' TERM
while wait "$sweep"; status=$?; kill -0 "$sweep" 2>/dev/null; do :; done

if [[ $out_of_time ]] && ((status == 143)); then
  echo "Out of time: queued again, to go on from where it was last saved."
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
