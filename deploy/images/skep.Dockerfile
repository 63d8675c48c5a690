# Skep's image: two static binaries and nothing else. Cross-compiles for amd64 or arm64. From the repository's root:
#   docker build -f deploy/images/skep.Dockerfile --platform linux/arm64 -t skep .
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
RUN apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    machine=$(echo "$TARGETARCH" | sed 's/amd64/x86_64/; s/arm64/aarch64/') \
    && export CARGO_BUILD_TARGET="$machine-unknown-linux-gnu" \
    && rustup target add "$CARGO_BUILD_TARGET" \
    && deploy/cargo build --release --locked --bins --config "target.$CARGO_BUILD_TARGET.linker='$machine-linux-gnu-gcc'" \
    && install -D -t /out "target/$CARGO_BUILD_TARGET/release/skep" "target/$CARGO_BUILD_TARGET/release/skep-guest"

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/skep"]
