#!/usr/bin/env bash
# Runs one command on a Ray cluster made of the job's nodes. From the repository's root, on a shared disk:
#
#   EXTRA=cuda12 ./run true
#   sbatch cluster/slurm.sh generate --out "$SCRATCH/data" --train 100000
#
# A job that is requeued or submitted again resumes.
#
#SBATCH --job-name=decode-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
export PATH=${DECODE_RAY_VENV:-$SLURM_SUBMIT_DIR/.venv}/bin:$PATH

# The token travels in the environment, which other users of a node cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# With this file in its HOME, a Ray head does not ask the cloud metadata addresses where it is.
scratch=$(mktemp -d /tmp/ray-XXXXXX)
echo 'provider: {type: local}' >"$scratch/ray_bootstrap_config.yaml"
for name in .aws .cache .cupy; do
    [ ! -e "$HOME/$name" ] || ln -s "$HOME/$name" "$scratch/$name"
done

steps=()
finish() {
    kill "${steps[@]}" 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT

# Slurm runs this script on the first node, which is therefore the head.
host=$(python -c 'import ray; print(ray.util.get_node_ip_address())')
port=$((20000 + SLURM_JOB_ID % 10000))
export RAY_ADDRESS=$host:$port
node=(--num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0 --max-worker-port=0 --block)
step=(srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")

"${step[@]}" --nodelist="$SLURMD_NODENAME" env HOME="$scratch" \
    ray start --head --port="$port" --include-dashboard=false --temp-dir="$scratch/ray" "${node[@]}" &
steps+=($!)
for name in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    if [ "$name" != "$SLURMD_NODENAME" ]; then
        "${step[@]}" --nodelist="$name" ray start --address="$RAY_ADDRESS" "${node[@]}" &
        steps+=($!)
    fi
done

timeout 300 python -c '
import os, time, ray
ray.init(logging_level="error")
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
'
decode-ray "$@"
