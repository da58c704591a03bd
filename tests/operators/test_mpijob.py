from tests.cluster.stored import shown
from tests.operators.images import ssh_image
from tests.operators.workloads import (
    assert_complete,
    assert_hashes_match,
    container,
    kubeflow,
    manifest,
    names,
    template,
    written_by_role,
)

# What mpirun does to start the ranks.
LAUNCH = """
rank=0
for host in $(cut -d' ' -f1 /etc/mpi/hostfile); do
  until ssh $host true 2>/dev/null; do sleep 0.3; done
  ssh $host "python3 -c \\"import shutil; shutil.copy('/data/input', '/data/rank-$rank')\\""
  rank=$((rank + 1))
done
cat rank-0 rank-1 >summary
"""


def test_ranks_that_sshd_starts_are_traced(namespace, operators, klineage, tmp_path):
    operators("mpijobs.kubeflow.org")
    folder, image = namespace.claim("data", {"input": "rows"}), ssh_image(namespace, tmp_path / "image")
    replicas = {
        "Launcher": (1, template(container("launcher", LAUNCH, image=image))),
        "Worker": (2, template(container("worker", None, image=image))),
    }

    klineage("apply", "-f", "-", stdin=manifest(kubeflow("MPIJob", "pi", replicas)))

    record = shown(klineage, "mpijob/pi")
    assert_complete(record)
    written = {("launcher", None): ["summary"], ("worker", 0): ["rank-0"], ("worker", 1): ["rank-1"]}
    assert written_by_role(record) == written
    assert [names(task, "inputs") for task in record["tasks"] if task["role"] == "worker"] == [["input"]] * 2
    assert not [use for task in record["tasks"] for use in task["inputs"] if "ssh" in use["path"]]
    assert_hashes_match(namespace, folder, record)
