"""Ways in which other tracers have failed their users, where no other test shows that we do not."""

import json
import shutil
from unittest import mock

from kubectl_lineage.manifest.yaml.load import Source, load
from kubectl_lineage.recording.collector.client import Collector
from pod_shim.protocol.layout import TOKEN_FILE
from pod_shim.recorder.transport.collector_sink import CollectorClient
from tests.support.capture import hashes, record, sha256, write_files
from tests.support.cluster import job
from tests.support.plugin import files


def test_workers_that_end_by_exit_or_sigkill_keep_their_reads(lineage):
    write_files(lineage.cwd, {"exited": "a", "killed": "b"})
    script = """
        import os
        for name, end in (("exited", lambda: os._exit(0)), ("killed", lambda: os.kill(os.getpid(), 9))):
            if not os.fork():
                open(name).read()
                end()
            os.wait()
    """
    recorded = record(lineage, script)
    assert (hashes(recorded.inputs), recorded.gaps) == ({"exited": sha256("a"), "killed": sha256("b")}, [])


def test_100000_small_files_overflow_no_table_and_fit_a_screen(lineage):
    contents = {f"shards/{number % 100}/{number}": str(number) for number in range(100_000)}
    write_files(lineage.cwd, contents)
    script = "import glob; open('model', 'w').write(str(sum(len(open(name).read()) for name in glob.glob('*/*/*'))))"
    recorded = record(lineage, script)
    assert recorded.gaps == []
    assert hashes(recorded.inputs) == {name: sha256(text) for name, text in contents.items()}
    for question in (["show"], ["trace", "model"], ["graph", "model"]):
        assert len(lineage(*question).stdout.splitlines()) < 50
    shutil.rmtree(lineage.cwd)


def test_a_key_file_is_private_under_any_umask(lineage):
    lineage("prepare", "-f-", stdin=json.dumps(job("train", "")), umask=0)
    key = lineage.cwd.parent / "config/kubectl-lineage/key"
    assert [path.stat().st_mode & 0o777 for path in (key.parent, *key.parent.iterdir())] == [0o700, 0o600]


def test_a_container_with_copied_variables_does_not_pose_as_the_first(namespace, klineage):
    script = "import sys; open('/tmp/' + sys.argv[1], 'w').write('x')"
    prepared = klineage("prepare", "-f-", stdin=json.dumps(job("copied", script, container={"args": ["main"]}))).stdout
    (workload,) = load(Source("prepared", prepared.encode())).workloads
    pod = workload["spec"]["template"]["spec"]
    pod["initContainers"] = [pod["containers"][0] | {"name": "copy", "args": ["copy"]}]
    namespace.kubectl("create", "-f-", "--selector=kubectl-lineage/component", stdin=prepared)
    namespace.apply(workload)
    klineage("attach", "job/copied", "--require-complete")
    # A saved log has only the frames' own word for who sent them.
    logs = namespace.kubectl("logs", "job/copied", "--all-containers")
    elsewhere = {"KUBECTL_LINEAGE_STORE": str(klineage.cwd / "other-store")}
    klineage("ingest", "-", stdin=logs, env=elsewhere)
    for shown in (klineage.json("show"), klineage.json("show", env=elsewhere)):
        written = {task["container"]: [*files({"tasks": [task]}, "outputs")] for task in shown["tasks"]}
        assert written == {"copy": ["/tmp/copy"], "main": ["/tmp/main"]}


def test_tokens_travel_in_headers_and_never_in_addresses(tmp_path):
    """Addresses end up in the logs of API servers and proxies."""
    api = mock.Mock(**{"request.return_value": b"0\nthe-token"})
    assert list(Collector(api, "home", "collector").frames("team", "label")) == []
    sent = [(f"{call.args[1]} {call.kwargs}", call.args[3:4]) for call in api.request.call_args_list]

    (tmp_path / TOKEN_FILE).write_text("the-token")
    with mock.patch.object(CollectorClient, "_connect") as connect:
        connect().getresponse().status = 204
        CollectorClient("https://collector", "pod", str(tmp_path)).deliver([bytes(50)])
    sent += [(call.args[1], call.args[3]) for call in connect().request.call_args_list]
    assert not any("the-token" in address for address, _ in sent)
    assert sum("the-token" in str(headers) for _, headers in sent) == 3
