#!/usr/bin/env bash
# Runs one command on a Ray cluster made of the job's nodes. From the repository's root, on a shared disk:
#
#   EXTRA=cuda12 ./run true
#   sbatch cluster/slurm.sh generate --out "$SCRATCH/data" --train 100000
#
# A job that is requeued or submitted again resumes. With DECODE_RAY_IMAGE set, it runs in that Apptainer image.
#
#SBATCH --job-name=decode-ray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
export PATH=${DECODE_RAY_VENV:-$SLURM_SUBMIT_DIR/.venv}/bin:$PATH
within=(env)
[ -z "${DECODE_RAY_IMAGE:-}" ] || within=(apptainer exec --nv "$DECODE_RAY_IMAGE" env)

# The token travels in the environment, which other users of a node cannot read.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true

# With this file in its HOME, a Ray head does not ask the cloud metadata addresses where it is.
scratch=$(mktemp -d /tmp/ray-XXXXXX)
echo 'provider: {type: local}' >"$scratch/ray_bootstrap_config.yaml"
for name in .aws .cache .cupy; do
    [ ! -e "$HOME/$name" ] || ln -s "$HOME/$name" "$scratch/$name"
done

started=() store=
finish() {
    trap '' TERM
    [ -z "${driver:-}" ] || { kill "$driver" 2>/dev/null && wait "$driver"; } || true
    if [ -n "$store" ] && [ -e "$scratch/mlflow.db" ]; then
        cp "$scratch/mlflow.db" "$store/mlflow.db.new" && mv "$store/mlflow.db.new" "$store/mlflow.db"
    fi
    kill "${started[@]}" 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 143' TERM

# Slurm runs this script on the first node, which is therefore the head. Other jobs may share the nodes, so every
# port is a free one, and the object store is sized from this job's memory.
read -r host port client_port < <("${within[@]}" python -c '
import socket, ray
listeners = [socket.create_server((host := ray.util.get_node_ip_address(), 0)) for _ in range(2)]
print(host, *(listener.getsockname()[1] for listener in listeners))
')
export RAY_ADDRESS=$host:$port
cores=${SLURM_CPUS_PER_TASK:-1}
node=(--num-cpus="$cores" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --block)
node+=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cores))}
if [ "$megabytes" != 0 ]; then # 0 asks for all that a node has
    node+=(--object-store-memory=$((megabytes * 2 ** 20 / 4)) --memory=$((megabytes * 2 ** 20 * 3 / 4)))
fi
step=(srun --nodes=1 --ntasks=1 --cpus-per-task="$cores")

"${step[@]}" --nodelist="$SLURMD_NODENAME" "${within[@]}" HOME="$scratch" ray start --head --port="$port" \
    --ray-client-server-port="$client_port" --include-dashboard=false --temp-dir="$scratch/ray" "${node[@]}" >/dev/null &
started+=($!)
for name in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    if [ "$name" != "$SLURMD_NODENAME" ]; then
        "${step[@]}" --nodelist="$name" "${within[@]}" ray start --address="$RAY_ADDRESS" "${node[@]}" >/dev/null &
        started+=($!)
    fi
done

# SQLite is unsafe on a shared disk. So without a server, the job keeps its own store on this node, and copies it back.
if [ -z "${MLFLOW_TRACKING_URI:-}" ] && [[ "${1:-}" =~ ^(demo|train|tune|evaluate|register|reproduce)$ ]]; then
    store=$SLURM_SUBMIT_DIR/mlflow-$SLURM_JOB_ID
    mkdir -p "$store"
    [ ! -e "$store/mlflow.db" ] || cp "$store/mlflow.db" "$scratch/"
    export MLFLOW_TRACKING_URI=sqlite:///$scratch/mlflow.db DECODE_RAY_ARTIFACTS=$store/mlflow-artifacts
    echo "MLFLOW_TRACKING_URI is not set, so this job's runs will be in $store/mlflow.db" >&2
fi

timeout 300 "${within[@]}" python -c '
import os, time, ray
ray.init(logging_level="error")
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(0.5)
' &
started+=($!)
wait -n # for that, or for a node whose Ray has failed to start
# In the background, since bash hears a signal only between commands.
"${within[@]}" decode-ray "$@" &
driver=$!
wait "$driver"
