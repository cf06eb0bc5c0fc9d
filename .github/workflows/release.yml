# A tag vX.Y.Z publishes the image for amd64 and arm64, and a release with the chart and manifests that name it.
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
  release:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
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
          sed -i "s|stadion:$version|$image|" manifests/install.yaml manifests/companion.yaml
          sed -i "s|repository: stadion|repository: $repository|" manifests/chart/values.yaml
          helm package manifests/chart
          gh release create "$GITHUB_REF_NAME" --generate-notes stadion-*.tgz manifests/install.yaml manifests/companion.yaml
