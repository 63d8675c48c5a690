# The default sandbox: a Debian that passes for a small server. From the repository's root:
#   docker build -f deploy/images/sandbox.Dockerfile -t skep-sandbox .
# For amd64 or arm64. The packages' scripts run, so a build for the other of the two needs an emulator.
FROM debian:bookworm-slim
COPY deploy/images/sandbox-packages deploy/images/sandbox-finish /mnt/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /mnt/sandbox-packages apt-get install -y --no-install-recommends \
    && rm -f /etc/apt/apt.conf.d/docker-* /etc/dpkg/dpkg.cfg.d/docker* /usr/sbin/policy-rc.d \
    && sh /mnt/sandbox-finish \
    && rm /mnt/sandbox-*
