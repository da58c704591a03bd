# Written by build_zipapp.py.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: lineage
spec:
  version: v0.1.0
  shortDescription: Record what training pods read and wrote
  description: |
    Records which files and objects every pod of a training workload read and
    wrote, by content hash, with no change to its code or image. Answers what
    made a model, who used a data set, and what changed between two runs.
  caveats: |
    Needs Python 3.10 to 3.14 as python3 on PATH.
  platforms:
  - selector:
      matchExpressions:
      - {key: os, operator: In, values: [linux, darwin]}
      - {key: arch, operator: In, values: [amd64, arm64]}
    uri: dist/kubectl-lineage.tar.gz
    sha256: b4ffbdc96beb1d494b17feb665e2a3c0c8c158069ec9172a6abeb59a13a8acbe
    bin: kubectl-lineage
