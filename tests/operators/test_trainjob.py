import pytest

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

API = "trainer.kubeflow.org/v1alpha1"


def step(name, ancestor, script, **pod):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor} if ancestor else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": template(container(name, script), **pod)}}
    return {"name": name, "template": job}


@pytest.mark.parametrize("release", TRAINJOB_RELEASES)
def test_a_trainjob_is_recorded_with_its_initializers(release, cluster, namespace, operators, klineage):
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
    with trainjob_release(cluster, release) as served:
        if not served:
            pytest.skip("the real operator is of another release")
        operators(TRAINJOBS, JOBSETS)
        namespace.apply(runtime)
        klineage("apply", "-f", "-", stdin=manifest(trainjob))
        assert TRAINJOB_RELEASES[release] in namespace.get("trainjob/tune")["spec"]

    record = klineage.json("show", "trainjob/tune")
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

    stock, apart = (klineage.json("show", f"trainjob/{name}") for name in ("stock", "apart"))
    assert_complete(stock)
    assert written_by_role(stock) == {("node", 0): ["stock"], ("launcher", 0): ["stock-sum"]}
    assert written_by_role(apart) == {("node", 0): [], ("launcher", 0): ["apart-sum"]}
    (node,) = (task for task in apart["tasks"] if task["role"] == "node")
    assert [(gap["reason"], gap["task"]) for gap in apart["gaps"]] == [("NotTraced", node["id"])]
