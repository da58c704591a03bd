# Pushing a tag such as v0.1.0 publishes the krew archive, the image and the chart under this repository's name.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
    - uses: docker/setup-qemu-action@v3
    - uses: docker/setup-buildx-action@v3
    - name: Build the zipapp, the krew archive and the wheel
      run: |
        make zipapp wheel BUILD_FLAGS="--release-url $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
        test "$(dist/kubectl-lineage version)" = "kubectl-lineage ${GITHUB_REF_NAME#v}"
        cp krew-manifest.yaml dist/lineage.yaml
    - name: Push the image, and package the chart with it as the default
      run: |
        image=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        docker buildx build --platform linux/amd64,linux/arm64 --tag "$image:$version" --push .
        yq --inplace ".image.repository = \"$image\"" charts/kubectl-lineage/values.yaml
        helm package charts/kubectl-lineage --version "$version" --app-version "$version" --destination dist
    - name: Publish
      run: gh release create "$GITHUB_REF_NAME" dist/* --notes-file CHANGELOG.md
