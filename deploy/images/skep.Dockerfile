# Skep's image: two static binaries and nothing else. From the repository's root:
#   docker build -f deploy/images/skep.Dockerfile -t skep .
# With BuildKit, `--platform linux/arm64` or `linux/amd64` cross-compiles, and needs no emulator.
#
# Docker's classic builder knows no `RUN --mount`, and sets neither BUILDPLATFORM nor TARGETARCH.
# To it, a bare `linux` is the engine's own platform. Buildah 1.28 needs `--build-arg BUILDPLATFORM=linux/amd64`.
FROM --platform=${BUILDPLATFORM:-linux} rust:1.95-bookworm AS build
ARG TARGETARCH
RUN echo "${TARGETARCH:-$(uname -m)}" | sed 's/amd64/x86_64/; s/arm64/aarch64/' >/machine \
    && if [ "$(cat /machine)" != "$(uname -m)" ]; then \
        apt-get update \
        && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH" \
        && rustup target add "$(cat /machine)-unknown-linux-gnu"; \
    fi
WORKDIR /src
COPY . .
RUN machine=$(cat /machine) \
    && export CARGO_BUILD_TARGET="$machine-unknown-linux-gnu" \
    && deploy/cargo build --release --locked --bins --config "target.$CARGO_BUILD_TARGET.linker='$machine-linux-gnu-gcc'" \
    && install -D -t /out "target/$CARGO_BUILD_TARGET/release/skep" "target/$CARGO_BUILD_TARGET/release/skep-guest" \
    && rm -rf target "$CARGO_HOME/registry"

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/skep"]
