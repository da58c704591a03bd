"""A cluster serves one release of TrainJob at a time, and changing it is slow. So each release has one test."""

import json
from dataclasses import replace

import pytest

from kubectl_lineage.manifest.rewrite.workloads import rewrite
from tests.cluster.live_objects import assert_plain_kubectl_changes_nothing, stated, text
from tests.cluster.stored import shown
from tests.manifest.public import EVERYTHING, check_accepted_alike
from tests.operators.workloads import (
    JOBSETS,
    assert_complete,
    assert_hashes_match,
    container,
    manifest,
    names,
    template,
    workload,
    written_by_role,
)
from tests.support.crds import TRAINJOB_RELEASES, TRAINJOBS, trainjob_release
from tests.support.manifests import INJECTION

API = "trainer.kubeflow.org/v1alpha1"
KUEUES_AND_USERS_ENTRIES = {
    "runtimePatches": [
        {"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {}}}}
        for manager in ("kueue.x-k8s.io/manager", "example.com/user")
    ],
    "podTemplateOverrides": [
        {"targetJobs": [{"name": "node"}], "metadata": {"labels": {label: "node"}}}
        for label in ("kueue.x-k8s.io/podset", "team")
    ],
}


def step(name, ancestor, script, **pod):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor} if ancestor else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": template(container(name, script), **pod)}}
    return {"name": name, "template": job}


@pytest.mark.parametrize(("release", "schema"), [("v2.0.1", "2.0"), ("v2.1.0", "2.1"), ("v2.3.0", "2.2")])
def test_each_release_accepts_the_rewrite_keeps_it_and_runs_it(
    release, schema, cluster, namespace, operators, klineage
):
    field = TRAINJOB_RELEASES[release]
    with trainjob_release(cluster, release) as served:
        if not served:
            pytest.skip("the real operator is of another release")
        injection = replace(EVERYTHING, schema=schema)
        assert check_accepted_alike(namespace, lambda item: item["kind"] == "TrainJob", injection) >= 3
        if field in KUEUES_AND_USERS_ENTRIES:
            assert_a_queued_one_keeps_what_kueue_added(namespace, klineage, field, schema)
        operators(TRAINJOBS, JOBSETS)
        assert_one_is_recorded_with_its_initializers(namespace, klineage)
        assert field in namespace.get("trainjob/tune")["spec"]


def assert_a_queued_one_keeps_what_kueue_added(namespace, klineage, field, schema):
    """Kueue adds its entry once, as the TrainJob is created (2.3) or admitted (2.1), and fails if that is gone."""
    kueues, users = KUEUES_AND_USERS_ENTRIES[field]

    def queued(name, **spec):
        return workload(API, "TrainJob", name, runtimeRef={"name": "torch"}, suspend=True, **({"trainer": {}} | spec))

    def apply(*flags):
        return klineage("apply", "-f", "-", "--detach", *flags, stdin=manifest(*objects)).stdout

    plain, earlier = queued("plain"), queued("earlier")
    with_variables = queued("with-variables", trainer={"env": [{"name": "NOTE", "value": "<a & é>"}]})
    objects = [plain, with_variables, queued("with-entry", **{field: [users]})]
    apply()
    namespace.apply(rewrite(earlier, replace(INJECTION, schema=schema)).rewritten)
    objects.append(earlier)
    patch = json.dumps([{"op": "add", "path": f"/spec/{field}/-", "value": kueues}])
    namespace.kubectl("patch", "-f-", "--type=json", "-p", patch, stdin=text(objects))
    before = stated(namespace, objects)

    for _ in range(2):  # The first has kubectl forget our additions to `earlier`.
        assert "configured" not in apply()
        assert stated(namespace, objects) == before
    assert_plain_kubectl_changes_nothing(namespace, [plain, earlier])
    apply("--server-side")
    assert stated(namespace, objects) == before
    namespace.kubectl("delete", "trainjobs", "--all")


def assert_one_is_recorded_with_its_initializers(namespace, klineage):
    folder = namespace.claim("data", {"rows": "1,2", "weights": "0.5"})
    fetch = container("fetch", "cp weights fetched")
    steps = [
        step("dataset-initializer", "dataset-initializer", 'cp "/data/${STORAGE_URI#file://}" dataset'),
        step("model-initializer", "model-initializer", "cp fetched model", initContainers=[fetch]),
        step("node", "trainer", "exit 1"),
    ]
    runtime = workload(
        API, "TrainingRuntime", "tuning", mlPolicy={"torch": {}}, template={"spec": {"replicatedJobs": steps}}
    )
    script = "until [ -s dataset -a -s model ]; do sleep 0.1; done; cat dataset model >$PREFIX-$PET_NODE_RANK"
    trainjob = workload(
        API,
        "TrainJob",
        "tune",
        runtimeRef={"kind": "TrainingRuntime", "name": "tuning"},
        initializer={"dataset": {"storageUri": "file://rows"}},
        trainer={"numNodes": 2, "command": ["bash", "-ec", script], "env": [{"name": "PREFIX", "value": "tuned"}]},
    )
    namespace.apply(runtime)

    klineage("apply", "-f", "-", stdin=manifest(trainjob))

    record = shown(klineage, "trainjob/tune")
    assert_complete(record)
    assert written_by_role(record) == {
        ("dataset-initializer", 0): ["dataset"],
        ("model-initializer", 0): ["fetched", "model"],
        ("node", 0): ["tuned-0"],
        ("node", 1): ["tuned-1"],
    }
    assert all(names(task, "inputs") == ["dataset", "model"] for task in record["tasks"] if task["role"] == "node")
    assert_hashes_match(namespace, folder, record)


def test_the_nodes_of_an_mpi_runtime_are_traced_or_a_gap(cluster, namespace, operators, klineage):
    namespace.claim("data", {"input": "rows"})

    def objects(name, launcher_is_node):
        node = step("node", None, f"cp input {name}; trap exit TERM; sleep 300 & wait")
        launcher = step("node", "trainer", f"until [ -s {name} ]; do sleep 0.1; done; cp {name} {name}-sum")
        success = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
        jobs = {"spec": {"replicatedJobs": [node, launcher | {"name": "launcher"}], "successPolicy": success}}
        policy = {"mpi": {"runLauncherAsNode": launcher_is_node}}
        yield workload(API, "TrainingRuntime", name, mlPolicy=policy, template=jobs)
        runtime = {"kind": "TrainingRuntime", "name": name}
        yield workload(API, "TrainJob", name, runtimeRef=runtime, trainer={"numNodes": 1 + launcher_is_node})

    with trainjob_release(cluster):
        operators(TRAINJOBS, JOBSETS)
        klineage("apply", "-f", "-", stdin=manifest(*objects("stock", True), *objects("apart", False)))

    stock, apart = (shown(klineage, f"trainjob/{name}") for name in ("stock", "apart"))
    assert_complete(stock)
    assert written_by_role(stock) == {("node", 0): ["stock"], ("launcher", 0): ["stock-sum"]}
    assert written_by_role(apart) == {("node", 0): [], ("launcher", 0): ["apart-sum"]}
    (node,) = (task for task in apart["tasks"] if task["role"] == "node")
    assert [(gap["reason"], gap["task"]) for gap in apart["gaps"]] == [("NotTraced", node["id"])]
