"""`make demo` types the commands of docs/walkthrough.md."""

import re
import subprocess

import pytest

from tests.support.plugin import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / "dist/kubectl-lineage").exists(), reason="run make zipapp")


def demo(*arguments):
    command = [ROOT / "examples/demo", *arguments]
    result = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
    assert result.returncode == 0, result.stdout
    return result.stdout


def outputs(transcript):
    """What follows each command."""
    steps = (step.partition("\n") for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:])
    return {command: output for command, _, output in steps}


def lasting_lines(output):
    """The lines, less what differs from one time or machine to the next."""
    output = re.sub(r"/\S*/(tour|team)\b", r"\1", output)
    output = re.sub(r"\([^ ,]+, \w+ ago", "(USER, AGE", output)
    output = re.sub(r"^\[\S+\]", "[POD]", output, flags=re.MULTILINE)
    output = re.sub(r"\b([0-9a-f]{12,}|(\d+m)?\d+[sm]|python [\d.]+)\b", "?", output)
    return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


def test_on_a_cluster_the_commands_print_what_the_page_shows(cluster, tmp_path):
    page = (ROOT / "docs/walkthrough.md").read_text()
    shown = outputs("".join(re.findall(r"```console\n(.*?)```", page, flags=re.DOTALL)))
    printed = outputs(demo(tmp_path))

    assert all("lineage run -- " in command for command in shown.keys() - printed.keys())
    assert any(shown.values())
    for command in printed:
        expected = lasting_lines(shown[command])
        assert [line for line in lasting_lines(printed[command]) if line in expected] == expected, printed[command]


def test_without_a_cluster_the_answers_are_the_same(tmp_path):
    printed = demo(tmp_path, "--no-cluster")

    assert printed.count("record complete") == 3
    assert "--learning-rate changed from 0.01 to 0.1" in printed
    assert "fetched 3 runs" in printed
    assert "Passed: fast/model.json" in printed
    assert "FAILED  not-tagged recalled" in printed
    assert printed.count("recalled (inherited)") == 2
