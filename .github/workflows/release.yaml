# Publishes both images and the chart when a version is tagged. It needs the repository variable REGISTRY
# (such as registry.example/team) and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  publish:
    if: vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/skep/Chart.yaml
          grep -Fx "appVersion: $version" charts/skep/Chart.yaml
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Push the images
        run: |
          push() {
            docker buildx build --push --platform linux/amd64,linux/arm64 \
              -f "deploy/images/$1.Dockerfile" -t "$REGISTRY/$2:${GITHUB_REF_NAME#v}" .
          }
          push skep skep
          push sandbox skep-sandbox
      - name: Push the chart, which names that registry
        run: |
          sed -i "s|^registry: .*|registry: $REGISTRY|" charts/skep/values.yaml
          helm package charts/skep
          helm push skep-*.tgz "oci://$REGISTRY/charts"
