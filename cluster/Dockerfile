# For CUDA 12 cards, the V100 included. From the repository's root:
#
#   docker build -f cluster/Dockerfile -t decode-ray .
#
# The GPU builds of FEW and lisa-on-gpu link to the CUDA libraries, and CuPy compiles kernels against its headers.
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04

WORKDIR /opt/decode-ray
COPY .python-version pyproject.toml README.md LICENSE ./
COPY decode_ray decode_ray
COPY jobs jobs
COPY cluster/install-image.sh .
RUN ./install-image.sh

# With this file in its HOME, a Ray head does not ask the cloud metadata addresses where it is.
USER ubuntu
WORKDIR /home/ubuntu
RUN echo 'provider: {type: local}' > /home/ubuntu/ray_bootstrap_config.yaml
ENV PATH=/opt/venv/bin:$PATH \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true
CMD ["decode-ray", "--help"]
