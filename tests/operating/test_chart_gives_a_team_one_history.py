"""The packaged chart on the real cluster, and a team with different rights. The tests share one day's work."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_lineage.cluster.arguments import Flag
from kubectl_lineage.recording.collector.client import CollectorError, Span, announcements, find_collector, serving
from kubectl_lineage.recording.collector.history import SealedEntries
from kubectl_lineage.recording.namespace.keys import namespace_key
from kubectl_lineage.store import Store
from tests.support import chart
from tests.support.chart import await_deletion
from tests.support.cluster import eventually, job
from tests.support.plugin import EXECUTABLE, Plugin, files
from tests.support.records import ingest_unsorted

PREPARE = "open('/data/clean.csv', 'w').write(open('/data/raw.csv').read().upper())"
TRAIN = """
rows = open("/data/clean.csv").read()
if not os.access("/data/tried", os.F_OK):
    os.mkdir("/data/tried")
    print("failing", flush=True)
    sys.exit(3)
open("/data/model.pt", "w").write("weights of " + rows)
"""
AWAIT_WORD = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print("waiting", flush=True)
while not os.access("/words/" + os.uname().nodename, os.F_OK):
    time.sleep(0.1)
"""


class Team:
    """One user may edit `data`. Another may edit `models`. A third may only read the lineage of both."""

    def __init__(self, release, folder):
        self.release, self.folder = release, folder
        self.data, self.models, self.scratch = (release.new_namespace() for _ in range(3))
        release.install(**chart.ON_A_VOLUME)
        release.cluster.kubectl("label", "namespace", self.models.name, chart.OPT_IN)
        self.data.kubectl("create", "rolebinding", "preparer", "--clusterrole=edit", "--user=preparer")
        self.models.kubectl("create", "rolebinding", "trainer", "--clusterrole=edit", "--user=trainer")
        for namespace in (self.data, self.models):
            role = f"--clusterrole=lineage.{release.home.name}.reader"
            namespace.kubectl("create", "rolebinding", "auditor", role, "--user=auditor")
        self.volume, self.released = self.models.claim("data"), set()
        self.admin, self.collector = release.admin

    def machine(self, name, namespace):
        environment = {"KUBECONFIG": namespace.kubeconfig, "PATH": f"{EXECUTABLE.parent}:{namespace.path}"}
        return Plugin(self.folder / name, environment, ("kubectl", "lineage"))

    def submit(self, namespace, name, script, *flags, **spec):
        """With plain kubectl. Its TTL deletes it as it ends."""
        manifest = job(name, AWAIT_WORD + script, ttlSecondsAfterFinished=0, **spec)
        pod = manifest["spec"]["template"]["spec"]
        pod["volumes"].append({"name": "words", "hostPath": {"path": self.volume}})
        pod["containers"][0]["volumeMounts"].append({"name": "words", "mountPath": "/words"})
        chart.create_traced(namespace, name, "apply", "-f-", *flags, stdin=json.dumps(manifest))

    def heard_pod(self, namespace, name):
        """The name of the Job's running pod, once the collector has a frame of it."""

        return eventually(lambda: self.release.heard_pods(namespace, name) - self.released).pop()

    def let_go_on(self, namespace, name):
        self.released.add(pod := self.heard_pod(namespace, name))
        namespace.on_node("touch", f"{self.volume}/{pod}")

    def operate(self, *words, stdin=b""):
        command = ["kubectl", "exec", "-i", "deployment/lineage-collector", "--", "kubectl-lineage", "serve", *words]
        return subprocess.run(command, env=self.release.home.env, input=stdin, capture_output=True, check=True).stdout


def run_and_expire(team, namespace, name, text):
    team.submit(namespace, name, f"open('/tmp/out', 'w').write('{text}')")
    team.let_go_on(namespace, name)
    await_deletion(namespace, name)


def prepare_and_train(team):
    source = team.data.claim("data", {"raw.csv": "rows"})
    team.submit(team.models, "train", TRAIN, "--as=trainer", claims=["data"], backoffLimit=1)
    team.preparer, team.follower = team.machine("preparer", team.data), team.machine("follower", team.models)
    with team.follower.start("attach", "job/train", stderr=subprocess.STDOUT) as following:
        team.preparer.apply(job("prepare", PREPARE, claims=["data"]), "--as=preparer")
        team.data.on_node("cp", f"{source}/clean.csv", team.volume)
        team.let_go_on(team.models, "train")
        assert any("failing" in line for line in following.stdout)
        team.preparer("sync", "--as=preparer")
        team.data.kubectl("delete", "job/prepare")
        team.let_go_on(team.models, "train")
        following.communicate()
    await_deletion(team.models, "train")


def meet_a_deadline(team):
    team.submit(team.models, "late", "")
    pod = team.heard_pod(team.models, "late")
    eventually(lambda: "waiting" in team.models.kubectl("logs", pod))
    team.models.kubectl("patch", "job/late", '--patch={"spec": {"activeDeadlineSeconds": 1}}')
    await_deletion(team.models, "late")


def use_one_name_three_times(team):
    for text in ("first", "second", "third"):
        run_and_expire(team, team.models, "again", text)


def make_a_namespace_again(team):
    namespace, cluster = team.scratch, team.release.cluster
    cluster.kubectl("label", "namespace", namespace.name, chart.OPT_IN)
    bindings = namespace.get("rolebindings")["items"]
    run_and_expire(team, namespace, "heir", "of the old namespace")
    cluster.kubectl("delete", "namespace", namespace.name)
    cluster.kubectl("create", "namespace", namespace.name)
    cluster.kubectl("label", "namespace", namespace.name, chart.OPT_IN)
    namespace.apply(*(each | {"metadata": {"name": each["metadata"]["name"]}} for each in bindings))
    eventually(lambda: team.release.instruments(namespace) and not team.release.metric("lineage_observer_broken"))
    run_and_expire(team, namespace, "heir", "new")


@pytest.fixture(scope="module")
def team(shared_release, tmp_path_factory):
    team = Team(shared_release, tmp_path_factory.mktemp("team"))
    with ThreadPoolExecutor(4) as pool:
        steps = prepare_and_train, meet_a_deadline, use_one_name_three_times, make_a_namespace_again
        work = [pool.submit(step, team) for step in steps]
    for step in work:
        step.result()
    eventually(lambda: not shared_release.metric("lineage_observer_live_runs"))
    team.auditor = team.machine("auditor", team.models)
    team.auditor("sync", "--as=auditor")
    team.auditor("sync", "--forget")
    return team


def names(machine):
    return sorted(run["workload"]["name"] for run in machine.json("runs", "-A")["items"])


def test_an_empty_store_traces_the_model_to_the_raw_data_after_both_jobs_are_gone(team):
    trace = team.auditor("trace", "model.pt").stdout
    assert all(word in trace for word in ("job/train", "clean.csv", "job/prepare", "raw.csv")), trace


def test_an_unattended_run_has_the_record_of_a_followed_one(team):
    unattended, followed = (machine.json("show", "job/train") for machine in (team.auditor, team.follower))
    assert unattended == followed
    assert (unattended["status"], unattended["complete"]) == ("Succeeded", True)
    assert [task["exitCode"] for task in unattended["tasks"]] == [3, 0]
    assert all(task["imageDigest"] for task in unattended["tasks"])
    assert unattended["origin"]["user"] == "trainer"
    assert "backoffLimit: 1" in unattended["origin"]["manifest"]


def test_a_job_that_its_deadline_killed_has_failed_though_it_exited_with_0(team):
    record = team.auditor.json("show", "job/late")
    assert (record["status"], [task["exitCode"] for task in record["tasks"]]) == ("Failed", [0])

    namespace = team.models.name
    (held,) = team.collector.runs(namespace, "late")
    frames, keys = team.collector.frames(namespace, held.label, "", Span()), [namespace_key(team.admin, namespace)]
    (by_frames_alone,) = ingest_unsorted(Store.temporary(), frames, keys, (), team.admin.cluster(namespace))
    assert (by_frames_alone.status, [gap.reason for gap in by_frames_alone.gaps]) == ("Unknown", ["Terminated"])


def test_attach_fetches_each_job_that_had_the_name(team):
    machine = team.machine("namesakes", team.models)
    machine("attach", "job/again", "--require-complete")
    assert names(machine) == ["again"] * 3
    assert names(team.auditor).count("again") == 3


def test_a_namespace_that_is_made_again_is_not_hindered_by_the_old_ones_frames(team):
    machine = team.machine("heir", team.scratch)
    machine("attach", "job/heir", "--require-complete")
    assert "up to date" in machine("sync", "--pull", "-n", team.scratch.name).stdout
    machine("sync", "--forget")
    assert names(machine) == ["heir"]
    assert files(machine.json("show"), "outputs")["/tmp/out"]["size"] == len("new")


def test_nobody_gets_a_run_of_a_namespace_in_which_they_have_no_rights(team):
    assert names(team.preparer) == ["prepare"]
    refused = team.preparer("sync", "collector", "--as=preparer", "-n", team.models.name, code=1)
    assert "no rights" in refused.stderr


def test_only_a_user_of_the_cluster_learns_which_namespaces_have_records(team):
    api = team.release.api(Flag("as", "auditor"))
    announcement, collector = serving(announcements(api), team.data.name), find_collector(api)
    assert {team.data.name, team.models.name} <= set(collector.namespaces(announcement))
    with pytest.raises(CollectorError, match="only users"):
        collector.namespaces(announcement._replace(uid=""))


def entries_as(team, user):
    return SealedEntries(find_collector(team.release.api(Flag("as", user))), team.data.name, "another-key")


def test_an_entry_may_be_larger_than_a_request_and_a_reader_cannot_change_it(team):
    writer, reader, content = entries_as(team, "preparer"), entries_as(team, "auditor"), os.urandom(5 << 20)
    writer.write("large", content)
    for change in (lambda: reader.delete("large"), lambda: reader.write("forged", b"x")):
        with pytest.raises(CollectorError, match="not valid here"):
            change()
    assert (list(reader.names()), reader.read("large")) == (["large"], content)
    writer.delete("large")
    assert reader.read("large") is None


def test_an_erased_run_and_a_purged_namespace_are_gone_and_a_backup_restores(team):
    trainer = team.machine("trainer", team.models)
    trainer("sync", "--as=trainer")
    trainer("delete", "job/late", "--everywhere")
    trainer("sync")
    trainer("sync", "--forget")
    backup = team.operate("backup")
    assert b"purged" in team.operate("purge", team.data.name)
    assert "up to date" in team.preparer("sync", "collector", "--as=preparer").stdout
    assert team.data.name.encode() not in team.operate("usage")

    team.operate("restore", stdin=backup)
    newcomer = team.machine("newcomer", team.models)
    assert "not found" in newcomer("attach", "job/late", code=1).stderr
    newcomer("sync", "--as=auditor")
    newcomer("sync", "--forget")
    assert names(newcomer) == ["again", "again", "again", "prepare", "train"]
