import json
import subprocess
from pathlib import Path

from tests.support.cluster import job

FORGER = Path(__file__).with_name("forger.py").read_text()
FLOOD = "40"
MEMORY_LIMIT = 200 << 20


def peak_memory(plugin, *arguments):
    """Runs a command that must succeed. A small Python starts it, since a child's peak counts its parent's."""
    measure = "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(code)"
    command = ["python3", "-c", measure, *plugin.launcher, *arguments]
    result = subprocess.run(command, env=plugin.env, cwd=plugin.cwd, capture_output=True, timeout=280)
    assert result.returncode == 0, result.stderr[-3000:]
    assert b"\x1b" not in result.stdout + result.stderr
    return int(result.stderr.split()[-1]) << 10


def test_forged_copied_and_enormous_frames(namespace, klineage, new_machine):
    klineage("apply", "-f-", stdin=json.dumps(job("victim", "open('/tmp/model', 'w').write('weights')")))
    victim = klineage.json("show")
    (pod,) = namespace.get("pods")["items"]
    known = [pod["metadata"]["labels"]["kubectl-lineage/run"], pod["metadata"]["uid"]]
    container = {"args": [*known, namespace.kubectl("logs", "job/victim")], "env": [{"name": "FLOOD", "value": FLOOD}]}
    (klineage.cwd / "forger.json").write_text(json.dumps(job("forger", FORGER, packages=True, container=container)))

    assert peak_memory(klineage, "apply", "-fforger.json") < MEMORY_LIMIT
    forger = klineage.json("show", "job/forger")
    assert (forger["status"], forger["complete"]) == ("Succeeded", False)
    assert {task["pod"].partition("-")[0] for task in forger["tasks"]} == {"forger"}
    written = {use["path"] for task in forger["tasks"] for use in task["outputs"]}
    assert "/planted" in written and "/tmp/model" not in written

    log = subprocess.check_output(["kubectl", "logs", "job/forger"], env=namespace.env)
    (klineage.cwd / "forger.log").write_bytes(log)
    for question in (["ingest", "forger.log"], ["show", forger["id"]], ["trace", forger["id"]], ["export", "-ocsv"]):
        assert peak_memory(klineage, *question) < MEMORY_LIMIT
    assert klineage.json("show", "job/victim") == victim

    colleague = new_machine()
    assert peak_memory(colleague, "attach", "job/forger", "job/victim") < MEMORY_LIMIT
    assert colleague.json("show", "job/victim")["tasks"] == victim["tasks"]
    assert len(colleague.json("runs")["items"]) == 2
