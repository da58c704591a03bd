import json

from pod_shim.protocol.frames import find_sealed
from tests.support.capture import sha256
from tests.support.cluster import eventually, job
from tests.support.plugin import files


def test_secrets_are_left_out_and_inputs_past_the_log_budget_are_summed(namespace, klineage):
    settings = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "settings"},
        "data": {"lr": "0.1", "wd": "0.1"},
    }
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "api"}, "stringData": {"value": "hunter2"}}
    namespace.apply(settings, secret)
    folder = namespace.claim("data")
    namespace.on_node("sh", "-c", 'cd "$0" && mkdir many && seq 3000 | split -l1 -a4 - many/', folder)
    script = "cat /etc/train/lr /etc/one* /api/value /etc/passwd /data/many/* > /dev/null; echo model > /data/model"
    manifest = job("train", ["sh", "-c", script], claims=["data"])
    pod = manifest["spec"]["template"]["spec"]
    pod["volumes"] += [{"name": "a", "configMap": {"name": "settings"}}, {"name": "b", "secret": {"secretName": "api"}}]
    pod["containers"][0]["volumeMounts"] += [
        {"name": "a", "mountPath": "/etc/train"},
        {"name": "b", "mountPath": "/api"},
        {"name": "a", "mountPath": "/etc/one file", "subPath": "wd"},
    ]

    klineage("apply", "--log-budget", "10Ki", "-f", "-", stdin=json.dumps(manifest))

    record = klineage.json("show")
    inputs, [rollup] = files(record, "inputs"), record["tasks"][0]["rollups"]
    assert inputs.pop("/etc/train/lr")["sha256"] == inputs.pop("/etc/one file")["sha256"] == sha256("0.1")
    assert all(path.startswith("/data/many/") for path in inputs)
    assert (rollup["uri"], rollup["files"] + len(inputs)) == ("pvc://data/many", 3000)
    assert files(record, "outputs")["/data/model"]["sha256"] == sha256("model\n")
    assert len(namespace.kubectl("logs", "job/train")) < 20_000


def test_a_pod_that_never_exits_sends_its_record_and_then_nothing(namespace, klineage):
    script = "cp /etc/passwd /tmp/copy; while sleep 0.2; do cat /tmp/copy /proc/uptime > /dev/null; echo tick; done"
    manifest = job("serve", ["sh", "-c", script], pod={"terminationGracePeriodSeconds": 1})
    klineage("apply", "--detach", "-f", "-", stdin=json.dumps(manifest))

    def hashed():
        klineage("attach", "--no-wait", "job/serve")
        return files(klineage.json("show"), "outputs").get("/tmp/copy", {}).get("sha256")

    def log_after(ticks):
        def count():
            log = namespace.kubectl("logs", "job/serve")
            return log.count("tick"), len(list(find_sealed(log.encode())))

        start = count()[0]
        return eventually(lambda: (now := count())[0] >= start + ticks and now)[1]

    eventually(hashed)
    assert log_after(10) == log_after(15) <= 4
