# A tag vX.Y.Z publishes the image for amd64 and arm64, the chart, and a release with the chart, the manifests that name
# that image, and the command line for Linux and macOS.
# The repository's variable REGISTRY is the registry's host. It must accept the workflow's token, or else set the
# variable REGISTRY_USER and the secret REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
jobs:
  image:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, try and push
        env:
          ARCH: ${{ matrix.arch }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=${REGISTRY:?set the variable REGISTRY}/${GITHUB_REPOSITORY,,}:$version-$ARCH
          grep -qxF "appVersion: $version" manifests/chart/Chart.yaml
          docker build --tag "$image" .
          test "$(docker run --rm "$image" --version)" = "stadion $version"
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<< "$PASSWORD"
          docker push "$image"
  command-line:
    strategy:
      matrix:
        include:
          - { name: linux-amd64, runner: ubuntu-24.04, flags: -C target-feature=+crt-static }
          - { name: linux-arm64, runner: ubuntu-24.04-arm, flags: -C target-feature=+crt-static }
          - { name: macos-amd64, runner: macos-15-intel }
          - { name: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and try
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 rustc --release --locked --package stadion --bin stadion -- ${{ matrix.flags }}
          target/release/stadion check examples
          tar -czf stadion-${{ matrix.name }}.tar.gz LICENSE -C target/release stadion
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.name }}", path: "stadion-${{ matrix.name }}.tar.gz" }
  release:
    needs: [image, command-line]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - name: Join the images and publish
        env:
          GH_TOKEN: ${{ github.token }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=$REGISTRY/${GITHUB_REPOSITORY,,}
          image=$repository:$version
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<< "$PASSWORD"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          sed -i "s|stadion:$version|$image|" manifests/*.yaml
          sed -i "s|repository: stadion|repository: $repository|" manifests/chart/values.yaml
          helm package manifests/chart
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<< "$PASSWORD"
          helm push "stadion-$version.tgz" "oci://$repository/charts"
          sha256sum stadion-* > checksums.txt
          gh release create "$GITHUB_REF_NAME" --generate-notes stadion-* checksums.txt manifests/*.yaml
