import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.capture import compile_c, hashes, record, snapshot, write_files

ROUTES = Path(__file__).with_name("routes.c").read_text()


def test_every_libc_route_is_recorded_and_none_is_disturbed(lineage, tmp_path):
    reads = {*re.findall(r'"in/(\w+)"| \'?in/(\w+)|\(in, "(\w+)"|, in, "(\w+)"|CHILD\(\w+, "(\w+)"', ROUTES)}
    reads = {f"in/{''.join(groups)}" for groups in reads} | {"in/system", "in/popen", "in/file_actions"}
    existing = set(re.findall(r"(?:stale|both|unused)/\w+", ROUTES))
    write_files(lineage.cwd, {name: name for name in reads | existing})
    (lineage.cwd / "out").mkdir()
    before = snapshot(lineage.cwd)

    recorded = record(lineage, [compile_c(ROUTES, tmp_path / "routes", "-pthread")])

    both = {name for name in existing if name.startswith("both/")}
    assert len(reads) > 30
    assert set(recorded.inputs) == reads | both
    assert {name: recorded.inputs[name]["sha256"] for name in reads} == {name: before[name] for name in reads}
    assert all(recorded.inputs[name]["sha256"] in (None, before[name]) for name in both)
    after = snapshot(lineage.cwd)
    assert hashes(recorded.outputs) == {name: after[name] for name in after if after[name] != before.get(name)}
    assert recorded.gaps == []


RUST = """
fn main() {
    let text = std::fs::read_to_string("a.txt").unwrap();
    std::fs::write("draft", text.to_uppercase()).unwrap();
    std::fs::rename("draft", "rust.out").unwrap();
    std::fs::copy("d/b.txt", "rust.copy").unwrap();
    std::process::Command::new("/bin/cp").args(["d/c.csv", "child.out"]).env_clear().status().unwrap();
}
"""
NODE = """
const fs = require("fs");
fs.promises.readFile("a.txt").then(async text => {
  await fs.promises.writeFile("draft", text + fs.readFileSync("d/b.txt"));
  await fs.promises.rename("draft", "node.out");
  fs.createReadStream("d/c.csv").pipe(fs.createWriteStream("node.copy"));
});
"""
TOOLS = {
    "tar": "tar czf d.tgz d && mkdir x && tar xzf d.tgz -C x && rm x/d/b.txt",
    "cp": "cp -a d e && cp a.txt e/ && install -m600 d/b.txt installed && dd if=a.txt of=dd.out status=none",
    "awk": "awk '{ print > \"part-\" NR }' d/c.csv && split -l1 a.txt && sort -o sorted part-* && grep -r x d > hits",
    "perl": "perl -e 'open F, q(a.txt); open G, q(>), q(t); print G <F>; close G; rename q(t), q(perl.out)'",
    "cc": "echo 'int f;' > f.c && cc -c f.c && ar rc lib.a f.o && sha256sum d/* > sums",
    "node": 'node -e "$1"',
    "rustc": '"$2"',
}


@pytest.mark.parametrize("tool", TOOLS)
def test_real_tools_are_recorded_as_strace_sees_them(lineage, tmp_path, tool):
    if not shutil.which(tool) or not shutil.which("strace"):
        pytest.skip(f"needs {tool} and strace")
    if tool == "rustc":
        subprocess.run(["rustc", "-", "-o", tmp_path / "rust"], input=RUST, text=True, check=True)
    command = ["bash", "-ec", TOOLS[tool], "bash", NODE, tmp_path / "rust"]
    twin = tmp_path / "twin"
    for folder in (twin, lineage.cwd):
        write_files(folder, {"a.txt": "a\nb\n", "unread": "u", "d/b.txt": "bx\n", "d/c.csv": "2\n1\n"})
    before = snapshot(twin)
    trace = ["strace", "-fzy", "-e", "trace=open,openat,openat2", "-o", tmp_path / "trace"]
    subprocess.run([*trace, *command], cwd=twin, check=True)
    opened = re.findall(rf"O_RDONLY(?!.*O_PATH).* = \d+<{twin}/(.*)>", (tmp_path / "trace").read_text())

    recorded = record(lineage, command)

    assert hashes(recorded.inputs) == {name: before[name] for name in opened if name in before} != {}
    assert set(recorded.outputs) == set(snapshot(twin)) - set(before)
    assert hashes(recorded.outputs).items() <= snapshot(lineage.cwd).items()
    assert recorded.gaps == []
