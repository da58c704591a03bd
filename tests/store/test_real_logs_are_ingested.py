import json

from tests.support.cluster import job

SCRIPT = """
import os
text = open("/data/train.csv").read()
open("/data/part-" + os.environ["JOB_COMPLETION_INDEX"], "w").write(text * 2)
"""


def essence(record):
    keys = ("id", "pod", "rank", "exitCode", "command", "inputs", "outputs")
    return record["id"], record["complete"], [[task[key] for key in keys] for task in record["tasks"]]


def test_saved_logs_and_an_archive_give_the_record_that_apply_gave(namespace, klineage, new_machine):
    namespace.claim("data", {"train.csv": "a,b\n"})
    manifest = job("train", SCRIPT, claims=["data"], completions=2, parallelism=2, completionMode="Indexed")
    klineage("apply", "-f", "-", "--require-complete", stdin=json.dumps(manifest))
    applied = klineage.json("show")
    assert [task["outputs"][0]["uri"] for task in applied["tasks"]] == ["pvc://data/part-0", "pvc://data/part-1"]

    from_logs, from_archive = new_machine(), new_machine()
    logs = namespace.kubectl("logs", "-l", "job-name=train", "--tail=-1", "--prefix", "--timestamps")
    from_logs("ingest", "-", stdin=logs)
    assert essence(from_logs.json("show")) == essence(applied)
    from_archive("ingest", "-", stdin=klineage("export", "--format", "archive").stdout)
    assert from_archive.json("show") == applied

    namespace.kubectl("delete", "pods", "--all")
    for machine in (klineage, from_logs):
        machine("attach", "job/train", "--require-complete")
    assert klineage.json("show") == applied
