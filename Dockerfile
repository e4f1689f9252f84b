# docker build --target cpu -t dynamictrf:cpu .    API models and the light routers
# docker build --target gpu -t dynamictrf:gpu .    also local models, the encoder and GITA
FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
COPY . /opt/dynamictrf
WORKDIR /opt/dynamictrf
RUN pip install -c constraints.txt ".[dask]"
# A job with a mounted store runs as the user who deployed it, so any user can use these folders.
RUN useradd --uid 1000 --create-home dynamictrf \
    && mkdir /work \
    && chmod 1777 /home/dynamictrf /work

# PyTorch's wheel brings CUDA's libraries, and the NVIDIA container runtime brings the driver,
# which must be recent enough for them: see docs/containers.md.
FROM base AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install -c constraints.txt ".[torch]"
ENV HOME=/home/dynamictrf USER=dynamictrf
USER 1000:1000
WORKDIR /work

FROM base AS cpu
ENV HOME=/home/dynamictrf USER=dynamictrf
USER 1000:1000
WORKDIR /work
