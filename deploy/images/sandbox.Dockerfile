# The default sandbox: a Debian that passes for a small server. For amd64 or arm64. From the repository's root:
#   docker build -f deploy/images/sandbox.Dockerfile -t skep-sandbox .
FROM debian:bookworm-slim
RUN --mount=source=deploy/images,target=/mnt \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /mnt/sandbox-packages apt-get install -y --no-install-recommends \
    && rm -f /etc/apt/apt.conf.d/docker-* /etc/dpkg/dpkg.cfg.d/docker* /usr/sbin/policy-rc.d \
    && sh /mnt/sandbox-finish
