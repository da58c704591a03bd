# What the story needs of the throw-away cluster. On a cluster of your own, most of this exists already.

testbed=$root/kind/testbed
python=$root/.venv/bin/python
volume=/var/lib/volumes/$namespace
hub_cache=$root/build/downloads/hub
chart_namespace=$namespace-lineage

connect() {
  "$testbed" up
  eval "$("$testbed" env)"
  mkdir -p "$work"
  kubectl config view --minify --flatten | install -m600 /dev/stdin "$work/kubeconfig"
  export KUBECONFIG=$work/kubeconfig
  kubectl config set-context --current --namespace "$namespace" >/dev/null
}

clean_up() {
  helm uninstall lineage --namespace "$chart_namespace" --ignore-not-found
  kubectl delete --ignore-not-found namespace/{"$namespace","$chart_namespace"} pv/"$namespace"-{data,packages}
  "$testbed" exec rm -rf "$volume"
  rm -rf "$work"/{trainer,reviewer,settings,shared,volume}
} >/dev/null

set_up() {
  kubectl get namespace "$namespace" 2>/dev/null || kubectl create namespace "$namespace"
  claim data "$volume"
  # The pods borrow this machine's Python packages, which an image would usually hold.
  claim packages "$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
  kubectl create configmap code --from-file "$here/code"
  kubectl apply -f "$here/manifests/settings.yaml" -f "$here/manifests/mlflow.yaml"
  fill_volume
  make_checkouts
  kubectl rollout status deployment/mlflow
} >/dev/null

# This cluster has no provisioner.
claim() {
  kubectl apply -f - <<END
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $namespace-$1},
 spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: "$2"}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $1},
 spec: {volumeName: $namespace-$1, storageClassName: "", accessModes: [ReadWriteMany],
        resources: {requests: {storage: 1Gi}}}}
END
}

fill_volume() {
  HF_HUB_CACHE=$hub_cache HF_HUB_DISABLE_TELEMETRY=1 "$python" - <<END
from huggingface_hub import hf_hub_download
for name in "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json":
    hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name)
END
  mkdir -p "$work/volume"
  (cd "$work/volume" && "$python" "$here/testbed/reviews.py")
  "$testbed" exec mkdir -p "$volume"
  tar -c -C "$work/volume" raw -C "$hub_cache/.." hub/models--sentence-transformers--all-MiniLM-L6-v2 |
    "$testbed" exec tar -xC "$volume"
}

make_checkouts() {
  git init --quiet "$work/trainer"
  cd "$work/trainer"
  cp -r "$here"/{code,manifests,release-policy.yaml} .
  git config user.name trainer
  git config user.email trainer@example.com
  git add .
  git commit --no-gpg-sign --message "Classify reviews"
  git clone --quiet --config user.email=reviewer@example.com . "$work/reviewer"
}

download_models() { "$testbed" exec tar -cC "$volume" models | tar -x; }

install_chart() {
  local image
  image=$(cd "$root" && "$python" -c 'from tests.support import cluster, project_image
print(project_image.project_image(cluster.Cluster()))')
  cd "$root"
  show helm install lineage charts/kubectl-lineage --namespace "$chart_namespace" --create-namespace --wait \
    --set "image.repository=${image%:*},image.tag=${image##*:},namespaces={$namespace}"
  show kubectl label namespace "$namespace" kubectl-lineage/inject=enabled

  # The API server reaches both parts a little after their pods are ready.
  local collector=/api/v1/namespaces/$chart_namespace/services/https:lineage-collector:https/proxy
  until kubectl get --raw "$collector/readyz" &>/dev/null; do sleep 1; done
  until [[ $(kubectl create job probe --image none --dry-run=server -o yaml) == *kubectl-lineage/run* ]]; do sleep 1; done
}

# The webhook never holds up a workload, so on a very busy machine it may admit one untraced.
resubmit_untraced() {
  while [[ $(kubectl get jobs --selector '!kubectl-lineage/run' -o name) ]]; do
    kubectl delete jobs --selector '!kubectl-lineage/run' --cascade=foreground
    kubectl apply -f "$1"
  done
}
