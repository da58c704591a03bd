import json
import subprocess

from tests.cluster.stored import listed, shown
from tests.support.cluster import PYTHON_IMAGE, job
from tests.support.plugin import files

TRAINING = """
import pathlib, torch
from safetensors.torch import save_file

class Samples(torch.utils.data.Dataset):
    paths = sorted(pathlib.Path("/data/samples").iterdir())

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        x, y = map(float, self.paths[index].read_text().split(","))
        return torch.tensor([x]), torch.tensor([y])

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x, y in torch.utils.data.DataLoader(Samples(), batch_size=2, num_workers=2):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
save_file(model.state_dict(), "/data/model.safetensors")
print("trained")
"""


def test_every_hash_is_right_and_another_machine_gets_the_same_record(namespace, new_machine, tmp_path):
    volume = namespace.claim("data", {f"samples/{number}.csv": f"{number},{2 * number}" for number in range(6)})
    (tmp_path / "image/app").mkdir(parents=True)
    (tmp_path / "image/app/train.py").write_text(TRAINING)
    image = f"localhost/trainer:{namespace.name}"
    namespace.image(image, tmp_path / "image", "--base", PYTHON_IMAGE, "--entrypoint", '["python3", "/app/train.py"]')
    manifest = job("train", [], image=image, claims=["data"], packages=True)
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    del container["command"]
    container["env"] = [{"name": "HF_TOKEN", "value": "not-for-the-record"}]
    submitter, colleague = new_machine(), new_machine()
    (submitter.cwd / "train.json").write_text(json.dumps(manifest))
    git = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm t && git rev-parse HEAD"
    commit = subprocess.check_output(git, shell=True, cwd=submitter.cwd, text=True).strip()

    applied = submitter("apply", "-f", "train.json", "--require-complete")

    record = submitter.json("show")
    sums = namespace.on_node("sh", "-c", f"cd {volume} && sha256sum samples/* model.safetensors").splitlines()
    expected = {f"/data/{name}": digest for digest, name in map(str.split, sums)}
    inputs, outputs = (
        {path: use["sha256"] for path, use in files(record, side).items() if path.startswith("/data/")}
        for side in ("inputs", "outputs")
    )
    assert outputs == {"/data/model.safetensors": expected.pop("/data/model.safetensors")}
    assert inputs == expected
    assert files(record, "inputs")["/data/samples/0.csv"]["uri"] == "pvc://data/samples/0.csv"
    assert "/app/train.py" in files(record, "inputs")
    assert applied.stdout.startswith("job.batch/train created\n") and "model.safetensors" in applied.stdout
    assert "] trained\n" in applied.stderr and "[lineage:" not in applied.stderr
    printed = json.dumps(record)
    assert commit in printed and "train.json" in printed and "sha256:" in record["tasks"][0]["imageDigest"]
    assert "not-for-the-record" not in printed and len(record["clusterId"]) == 16

    for _ in range(2):
        colleague("attach", "job/train", "--require-complete")
        assert shown(colleague) == record
    assert colleague("logs", "job/train").stdout.endswith("trained\n")

    again, detached = (submitter("apply", "-f", "train.json", *flags) for flags in ([], ["--detach"]))

    for result in (again, detached):
        assert result.stdout.startswith("job.batch/train unchanged\n")
        assert "job/train had already ended, so nothing ran" in result.stderr
        assert "] trained" not in result.stderr and "goes on" not in result.stderr
    assert "earlier record follows" in again.stderr and record["id"] in again.stdout
    assert [run["id"] for run in listed(submitter)] == [record["id"]]
