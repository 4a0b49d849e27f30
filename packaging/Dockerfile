# From the top of the checkout: docker build -f packaging/Dockerfile -t memleak-gpu .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/setup.sh build \
    && apt-get install -y --no-install-recommends dpkg-dev \
    && make deb

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends /packages/memleak-gpu_*.deb \
    && rm -rf /var/lib/apt/lists/*
# With NVIDIA's container runtime these bring in NVML. Other runtimes ignore them.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
ENTRYPOINT ["memleak-gpu"]
CMD ["--help"]
