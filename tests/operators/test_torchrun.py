from tests.cluster.stored import shown
from tests.operators.workloads import (
    PROGRAMS,
    PYTORCHJOBS,
    assert_complete,
    assert_hashes_match,
    container,
    kubeflow,
    manifest,
    names,
    template,
    written_by_role,
)

TORCHRUN = "python3 -m torch.distributed.run train.py"


def test_two_pod_torchrun_is_recorded_with_the_worker_that_outlasts_its_master(namespace, operators, klineage):
    operators(PYTORCHJOBS)
    program = (PROGRAMS / "train_distributed.py").read_text()
    folder = namespace.claim("data", {"train.py": program, "shard-0.csv": "1,2\n2,4\n", "shard-1.csv": "3,6\n4,8\n"})
    master = template(container("pytorch", TORCHRUN))
    worker = template(container("pytorch", f"{TORCHRUN}; sleep 4; echo done >late"))
    replicas = {"Master": (1, master), "Worker": (1, worker)}

    klineage("apply", "-f", "-", stdin=manifest(kubeflow("PyTorchJob", "train", replicas)))

    record = shown(klineage)
    assert_complete(record)
    assert written_by_role(record) == {("master", 0): ["model.safetensors"], ("worker", 1): ["late"]}
    read = {task["rank"]: names(task, "inputs") for task in record["tasks"] if task["container"] == "pytorch"}
    assert read == {rank: [f"shard-{rank}.csv", "train.py"] for rank in (0, 1)}
    assert_hashes_match(namespace, folder, record)
