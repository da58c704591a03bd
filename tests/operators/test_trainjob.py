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


def step(name, ancestor, script):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor}
    job = {"metadata": {"labels": labels}, "spec": {"template": template(container(name, script))}}
    return {"name": name, "template": job}


@pytest.mark.parametrize("release", TRAINJOB_RELEASES)
def test_a_trainjob_is_recorded_with_its_initializers(release, cluster, namespace, operators, klineage):
    folder = namespace.claim("data", {"rows": "1,2", "weights": "0.5"})
    steps = [
        step("dataset-initializer", "dataset-initializer", 'cp "/data/${STORAGE_URI#file://}" dataset'),
        step("model-initializer", "model-initializer", "cp weights model"),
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
        ("model-initializer", 0): ["model"],
        ("node", 0): ["tuned-0"],
        ("node", 1): ["tuned-1"],
    }
    assert all(names(task, "inputs") == ["dataset", "model"] for task in record["tasks"] if task["role"] == "node")
    assert_hashes_match(namespace, folder, record)
