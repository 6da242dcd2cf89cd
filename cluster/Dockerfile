# Every node of a cluster runs this image. From the checkout's root:
#   docker build --file cluster/Dockerfile --tag registry.example.org/xstance .
FROM python:3.11-slim-bookworm

# Triton needs a C compiler, KubeRay's probes need wget, and the cluster launcher needs the others.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# PyPI's torch brings its own CUDA libraries, so a node needs only NVIDIA's driver.
# Ray's version must be the one that kubernetes.yaml names.
ARG RAY=2.61.0
ARG TORCH=torch==2.13.0
RUN pip install --no-cache-dir "${TORCH}" "ray[default,tune]==${RAY}"

COPY . /src
RUN pip install --no-cache-dir "/src[cluster,team]"

# NVIDIA's runtime shows a container no GPU without the first. GKE mounts the driver in that folder.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=/usr/local/nvidia/bin:${PATH}

ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=nowhere \
    HF_HUB_DISABLE_TELEMETRY=1 \
    XDG_CACHE_HOME=/home/ray/.cache

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray

# For a head with no internet: --build-arg FETCH='--sweep lambda'
ARG FETCH=""
RUN if [ -n "${FETCH}" ]; then xstance data fetch ${FETCH}; fi
