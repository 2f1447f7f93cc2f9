#!/usr/bin/env bash
# Installs the project into /opt/venv of an Ubuntu image, from the working directory. Both container files run it.
set -euo pipefail
apt-get update
apt-get install --yes --no-install-recommends ca-certificates python3-venv wget # KubeRay's health checks call wget
python3 -m venv /tmp/uv
/tmp/uv/bin/pip install --no-cache-dir uv
UV_PYTHON_INSTALL_DIR=/opt/python /tmp/uv/bin/uv venv /opt/venv # with the Python of .python-version
/tmp/uv/bin/uv pip install --python /opt/venv --no-cache --compile-bytecode ".[cuda12,s3]"
rm -rf /tmp/uv /var/lib/apt/lists/* decode_ray
