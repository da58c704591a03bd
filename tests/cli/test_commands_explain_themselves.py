import os
import subprocess

import pytest

from kubectl_lineage import __version__
from kubectl_lineage.cli.main import COMMANDS, load_command


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_has_help(lineage, name):
    assert f"Usage: kubectl lineage {name}" in lineage(name, "--help").stdout
    command = load_command(name)
    options = [option for option in command.params if option.param_type_name == "option" and not option.hidden]
    assert command.help and all(option.help for option in options)


def test_a_mistyped_command_gets_a_suggestion(lineage):
    assert 'Did you mean "trace"?' in lineage("trcae", code=1).stderr
    assert 'Did you mean "runs"?' in lineage("get", "jobs", code=1).stderr
    assert "kubectl lineage compare a.pt 'b c.pt'" in lineage("diff", "a.pt", "b c.pt", code=1).stderr


def test_version(lineage):
    assert lineage("version").stdout == lineage("--version").stdout == f"kubectl-lineage {__version__}\n"


def test_a_closed_pipe_prints_no_traceback(lineage):
    reader, writer = os.pipe()
    os.close(reader)
    assert lineage("--help", stdout=writer, code=141).stderr == ""
    os.close(writer)


def test_kubectl_completes_commands_and_flags(klineage, tmp_path):
    script = tmp_path / "kubectl_complete-lineage"
    script.write_text(klineage("completion").stdout)
    script.chmod(0o755)

    def complete(*words):
        environment = klineage.env | {"PATH": f"{tmp_path}:{klineage.env['PATH']}"}
        printed = subprocess.check_output(["kubectl", "__complete", "lineage", *words], env=environment, text=True)
        return [line.partition("\t")[0] for line in printed.splitlines()]

    assert complete("a") == ["apply", "attach", ":4"]
    assert complete("apply", "--det") == ["--detach", ":4"]
    assert complete("apply", "--server-s") == ["--server-side", ":4"]
    assert complete("trace", "") == [":0"]


def test_questions_accept_the_connection_flags_that_aliases_add(lineage):
    assert lineage.json("--context", "prod", "runs", "--kubeconfig=elsewhere", "-n", "team") == {"items": []}
    assert "error: No such option" in lineage("runs", "--contxet", "prod", code=2).stderr
