import sys
from types import SimpleNamespace

import pytest

from kubectl_lineage.store import Store
from pod_shim.recorder.environment.programs import MAX_PROGRAMS, Programs
from pod_shim.redaction import Secrets
from tests.support.capture import record, write_files

KEY = "kX9vQ2mZp7Lw4RtY8bNc3JdH"
TRAIN = "import subprocess, sys; 'worker' in sys.argv or subprocess.run([sys.executable, 'train.py', 'worker'])"


def programs_of(lineage, command, **options):
    run_id = record(lineage, command, **options).record["id"]
    return [words[1:] for words in Store.open(lineage.store).load_run(run_id).tasks[0].programs]


def test_a_scripts_arguments_are_recorded_as_the_shell_made_them_but_for_secrets(lineage):
    script = f"""rates=(1e-4 5e-3)
    {sys.executable} -c pass
    for again in 1 2; do {sys.executable} train.py --rate=${{rates[1]}} $DB_PASSWORD --x=$(cat key) $(cat key); done"""
    write_files(lineage.cwd, {"train.py": TRAIN, "train.sh": script, "key": KEY})
    programs = programs_of(lineage, ["bash", "train.sh"], env={"DB_PASSWORD": "tiger"})
    assert programs == [["train.py", "--rate=5e-3", "***", "--x=***", "***"]]


def test_a_python_that_is_the_command_is_not_recorded_twice(lineage):
    write_files(lineage.cwd, {"train.py": TRAIN})
    assert programs_of(lineage, [sys.executable, "-u", "train.py", "--rate=1"]) == []


@pytest.mark.parametrize(
    ("name", "script", "programs"),
    [
        ("twice", 'PYTHON "$@"; PYTHON "$@" --eval', [["step.py"], ["step.py", "--eval"]]),
        ("entrypoint.sh", 'exec PYTHON "$@"', [["step.py"]]),
    ],
)
def test_a_step_that_a_script_was_given_as_its_arguments_is_recorded(lineage, name, script, programs):
    write_files(lineage.cwd, {"step.py": "", name: script.replace("PYTHON", sys.executable)})
    assert programs_of(lineage, ["bash", name, "step.py"]) == programs


def test_every_step_is_recorded_whatever_its_own_options(lineage):
    write_files(lineage.cwd, {"step.py": ""})
    steps = [
        "step.py -c a.yaml",
        "-W ignore -Bc pass",
        "-uW ignore -c pass",
        "step.py site-packages/x",
        "step.py $(seq 20000)",
        "step.py end",
    ]
    programs = programs_of(lineage, ["bash", "-c", "; ".join(f"{sys.executable} {step}" for step in steps)])
    assert [(words[1], words[-1]) for words in programs] == [
        ("-c", "a.yaml"),
        ("site-packages/x", "site-packages/x"),
        ("1", "..."),
        ("end", "end"),
    ]


def test_only_installed_packages_are_no_programs_of_the_users():
    records = []
    programs = Programs({}, SimpleNamespace(secrets=Secrets({}), record=records.append))
    for process, folder in enumerate(["/venv/site-packages", "/usr/lib/dist-packages", "/my-site-packages"]):
        programs.add(process, -1, ["python", f"{folder}/train.py"])
    assert [each["command"][1] for each in records] == ["/my-site-packages/train.py"]


def test_a_loop_over_very_many_long_commands_takes_little_log():
    records = []
    programs = Programs({}, SimpleNamespace(secrets=Secrets({}), record=records.append))
    programs.add(100, -1, ["python", "-u", "/venv/site-packages/ray/worker.py"])
    for process in range(100):
        programs.add(process, -1, ["python", "convert.py", str(process), *["shard"] * 1000])
    assert records.pop()["command"] == ["..."]
    assert [each["command"][2] for each in records] == [str(number) for number in range(MAX_PROGRAMS)]
    assert all(each["command"][-1] == "..." and len(" ".join(each["command"])) < 2100 for each in records)
