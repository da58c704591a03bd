import json

from tests.support.cluster import job


def ours(name, component):
    labels = {"kubectl-lineage/component": component}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}}


def mounting(name):
    return job(name, "", pod={"volumes": [{"name": "shim", "configMap": {"name": f"lineage-shim-{name}"}}]})


def test_gc_keeps_what_is_live_new_foreign_or_unknown(namespace, klineage):
    suspended, finished, template = mounting("suspended"), mounting("finished"), mounting("nightly")["spec"]
    suspended["spec"]["suspend"] = True
    schedule = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": template}}
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": schedule}
    shims = [ours(f"lineage-shim-{name}", "shim") for name in ("suspended", "nightly", "finished", "unused")]
    others = [ours("lineage-origin-x", "origin"), ours("lineage-shim-theirs", "other"), ours("copied", "shim")]
    namespace.apply(*shims, *others, suspended, nightly, finished)
    namespace.kubectl("wait", "job/finished", "--for=condition=Complete", "--timeout=200s")

    def names():
        return {item["metadata"]["name"] for item in json.loads(namespace.kubectl("get", "cm", "-ojson"))["items"]}

    before = names()
    assert "Nothing to remove" in klineage("gc", "--min-age=1h").stderr
    namespace.kubectl("create", "role", "narrow", "--verb=list,delete", "--resource=configmaps,jobs.batch,pods")
    namespace.kubectl("create", "rolebinding", "narrow", "--role=narrow", "--user=narrow")
    assert "nothing was removed" in klineage("gc", "--min-age=0", "--as=narrow", code=1).stderr
    removed = ["lineage-shim-finished", "lineage-shim-unused"]
    preview = klineage("gc", "--min-age=0", "--dry-run=client").stdout
    assert preview.splitlines() == [f"configmap/{name} deleted (dry run)" for name in removed]
    assert names() == before
    assert klineage("gc", "--min-age=0").stdout == preview.replace(" (dry run)", "")
    assert names() == before - set(removed)
