# For CUDA 12 cards, the V100 included. From the repository's root:
#
#   docker build -f cluster/Dockerfile -t decode-ray .
#
# The GPU builds of FEW and lisa-on-gpu link to the CUDA libraries, and CuPy compiles kernels against its headers.
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04

# KubeRay's health checks call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/decode-ray
COPY pyproject.toml README.md LICENSE ./
COPY decode_ray decode_ray
COPY jobs jobs
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".[cuda12,s3]" && rm -r decode_ray

# With this file in its HOME, a Ray head does not ask the cloud metadata addresses where it is.
USER ubuntu
RUN echo 'provider: {type: local}' > /home/ubuntu/ray_bootstrap_config.yaml
ENV PATH=/opt/venv/bin:$PATH \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true
CMD ["decode-ray", "--help"]
