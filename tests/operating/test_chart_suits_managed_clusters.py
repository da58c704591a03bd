"""Neither GKE nor OpenShift can run here, so their rules are applied to what the chart renders by default."""

from ruamel.yaml import YAML

from kubectl_lineage.model.objects import find_all
from tests.support.chart import CHART, OPENSHIFT_IDS, helm

OPEN_TO_A_PRIVATE_GKE_CONTROL_PLANE = {443, 10250}
OPENSHIFT = "--api-versions=security.openshift.io/v1"


def rendered(cluster, *flags, **values):
    return list(
        filter(None, YAML(typ="safe").load_all(helm(cluster, "template", "lineage", CHART, *flags, values=values)))
    )


def pods_of(objects):
    return [*find_all(objects, "*.spec.template.spec"), *find_all(objects, "*.spec.jobTemplate.spec.template.spec")]


def admit_as_restricted_v2(pod):
    """Refuses what that SecurityContextConstraint does, and assigns what it assigns."""
    context = pod["securityContext"]
    assert context.setdefault("fsGroup", OPENSHIFT_IDS[0]) == OPENSHIFT_IDS[0]
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}
    for volume in pod.get("volumes", ()):
        assert volume.keys() & {"configMap", "downwardAPI", "emptyDir", "persistentVolumeClaim", "projected", "secret"}
    for own in find_all(pod, "containers.*.securityContext"):
        assert own.setdefault("runAsUser", context.get("runAsUser", OPENSHIFT_IDS[0])) in OPENSHIFT_IDS
        assert (own["allowPrivilegeEscalation"], own["capabilities"]) == (False, {"drop": ["ALL"]})


def test_the_control_plane_of_a_private_gke_cluster_can_reach_both_servers(cluster):
    objects = rendered(cluster)
    targets = {port["targetPort"] for port in find_all(objects, "*.spec.ports.*") if port["port"] == 443}
    servers = list(find_all(pods_of(objects), "*.containers.*"))
    assert len(servers) == 2
    for server in servers:
        (port,) = (port["containerPort"] for port in server["ports"] if port["name"] in targets)
        assert port in OPEN_TO_A_PRIVATE_GKE_CONTROL_PLANE
        assert f"--port={port}" in server["args"]


def test_openshift_admits_every_pod(cluster):
    pods = pods_of(rendered(cluster, OPENSHIFT, gc={"enabled": True}))
    assert len(pods) == 3
    for pod in pods:
        admit_as_restricted_v2(pod)


def test_elsewhere_the_collector_may_write_its_volume_and_given_ids_win(cluster):
    def identities(*flags, **values):
        contexts = [pod["securityContext"] for pod in pods_of(rendered(cluster, *flags, **values))]
        return {(context.get("runAsUser"), context.get("fsGroup")) for context in contexts}

    assert identities() == {(65532, 65532)}
    assert identities(podSecurityContext={"runAsUser": 7}) == {(7, 65532)}
    assert identities(OPENSHIFT, podSecurityContext={"runAsUser": 7}) == {(7, None)}
