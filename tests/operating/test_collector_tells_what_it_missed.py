"""A local collector and the plugin's client. Frames and the observer's accounts are made by hand."""

import os
from dataclasses import replace

import pytest
from nacl.public import PrivateKey

from kubectl_lineage.model import Cluster, Endpoint, Mount
from kubectl_lineage.model.events import Event
from kubectl_lineage.recording.collector.client import Holding
from kubectl_lineage.recording.collector.runs import Collected
from kubectl_lineage.recording.follow.account import Account, seal_account
from kubectl_lineage.recording.follow.tracker import TrackedAttempt, TrackedPod
from kubectl_lineage.server.collector.database import Database, Delivery, SealedAccount
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import COLLECTOR, Subscription
from kubectl_lineage.sync.erasing import erase
from kubectl_lineage.sync.namespaces import NamespaceRemote, Scope
from kubectl_lineage.sync.remote import Refused
from kubectl_lineage.sync.syncing import sync
from tests.support import records
from tests.support.servers import DirectCollector, Server

KEY = PrivateKey.generate()
SUBSCRIPTION = Subscription(COLLECTOR)


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    with Server("serve", tmp_path_factory.mktemp("collector"), cluster.env, "--max-namespace-history=1Mi") as server:
        server.database = Database(str(server.folder / "lineage-collector.db"))
        yield server


class Place:
    """A namespace of its own in the collector, with one submission."""

    def __init__(self, server):
        self.name, self.database, self.workload = os.urandom(4).hex(), server.database, "batch/v1 Job train"
        self.holding = Holding(DirectCollector(server), self.name, records.CLUSTER, [KEY])

    def pod_sends(self, pod, exit_code=0, job="train", terminated=False, **claims):
        start = records.start(name=job, pod=pod, workload=self.workload, tasks=1, **{"namespace": self.name, **claims})
        end = records.end(exit_code, terminated=terminated)
        frames = records.frames(start, records.wrote(f"/data/{pod}"), end, pod=pod)
        self.database.append([Delivery(self.name, records.LABEL, self.workload, pod, records.log_of(frames, KEY))])

    def observer_notes(self, status, exit_codes, observer="first", job="train", pods_that_ran=0):
        inner = Cluster("10.96.0.1:443")
        run, pods = records.run(job, [], namespace=self.name, status=status, cluster=inner), {}
        for pod, exit_code in exit_codes.items():
            mounts = [Mount("/data", "pvc://data", Endpoint.in_cluster(inner, self.name))]
            task = records.task(pod, exit_code=exit_code, image_digest="sha256:image", mounts=mounts)
            pods[pod] = TrackedPod(pod, 0, attempts={("main", 0): (attempt := TrackedAttempt(task, "traced"))})
            if exit_code is not None:
                attempt.ended.set()
        sealed = seal_account(Account(run, pods, pods_that_ran), KEY.public_key)
        about = self.name, records.LABEL, self.workload, run.id, observer, job
        self.database.note(SealedAccount(*about, status != "Running", sealed))

    def remote(self, subscription=SUBSCRIPTION):
        overview, scope = self.holding.collector.overview(self.name), Scope(subscription, records.CLUSTER, True)
        return NamespaceRemote(None, self.holding, overview, KEY, scope, is_current=True)

    def sync(self, store, subscription=SUBSCRIPTION, **options):
        return sync(store, [self.remote(subscription)], subscription, **options)

    def record(self, store=None):
        store = store or Store.temporary()
        self.sync(store)
        (run,) = store.catalog.all()
        return store.load_run(run.id)


@pytest.fixture
def place(server):
    return Place(server)


def reasons(run):
    return [gap.reason for gap in run.gaps]


def test_a_run_whose_end_nobody_saw_is_not_complete_until_somebody_has(place):
    store = Store.temporary()
    place.pod_sends("pod")
    assert reasons(place.record(store)) == ["Unobserved"]
    place.observer_notes("Running", {"pod": None})
    run = place.record(store)
    assert (reasons(run), run.tasks[0].image_digest) == (["Unobserved"], "sha256:image")
    place.observer_notes("Failed", {"pod": 0})
    run = place.record(store)
    assert (run.status, run.complete) == ("Failed", True)
    assert run.tasks[0].outputs[0].endpoint == Endpoint.in_cluster(records.CLUSTER, place.name)


def test_exiting_with_0_when_told_to_stop_is_no_success_unless_the_cluster_or_a_retry_says_so(place):
    place.pod_sends("stopped", terminated=True)
    run = place.record()
    assert (run.status, reasons(run)) == ("Unknown", ["Unobserved", "Terminated"])
    place.pod_sends("retry")
    run = place.record()
    assert (run.status, reasons(run)) == ("Succeeded", ["Unobserved"])
    place.observer_notes("Succeeded", {"stopped": 0, "retry": 0})
    assert place.record().complete


def test_a_workload_that_only_ends_by_deletion_has_not_failed_by_it(place):
    place.pod_sends("pod", exit_code=143, terminated=True)
    place.observer_notes("Unknown", {"pod": 143})
    assert place.record().status == "Unknown"


def test_a_retry_that_was_lost_or_unseen_is_a_gap_and_two_observers_add_up(place):
    place.pod_sends("second")
    place.observer_notes("Succeeded", {"second": 0}, pods_that_ran=2)
    assert reasons(place.record()) == ["PodsMissing"]
    place.pod_sends("first", exit_code=3)
    assert reasons(place.record()) == ["Unobserved"]
    place.observer_notes("Running", {"first": None}, observer="earlier")
    run = place.record()
    assert (run.complete, [task.exit_code for task in run.tasks]) == (True, [3, 0])


def test_a_record_that_was_followed_is_not_made_poorer(place):
    place.pod_sends("pod")
    store = Store.temporary()
    frames = records.frames(records.start(namespace=place.name), records.wrote("/data/pod"))
    followed = records.ingest(store, records.run(namespace=place.name, status="Failed"), frames)
    run = place.record(store)
    assert (reasons(followed), run.status, reasons(run)) == (["Unfinished"], "Failed", [])


def test_a_pod_cannot_speak_for_another_namespace(place):
    place.pod_sends("pod", namespace="other")
    assert not place.sync(Store.temporary()).fetched


def test_only_new_firings_are_fetched_and_an_erased_one_leaves_the_others(place, monkeypatch):
    monkeypatch.setattr("kubectl_lineage.sync.unattended._POSITIONS_AT_ONCE", 1)
    place.workload, store = "batch/v1 CronJob nightly", Store.temporary()
    for job in ("monday", "tuesday"):
        place.pod_sends(f"{job}-pod", job=job)
        place.observer_notes("Succeeded", {f"{job}-pod": 0}, job=job)
        assert place.sync(store, dry_run=True).fetched == place.sync(store).fetched == {records.run(job).id}
    assert not place.sync(store).fetched
    place.sync(latecomer := Store.temporary())
    assert [run.complete for run in latecomer.catalog.all()] == [True, True]
    erase(store, store.catalog.named("monday"), None)
    place.sync(store)
    assert Collected(place.holding, records.LABEL).frames.opened == 3
    run = place.record()
    assert (run.workload.name, run.complete) == ("tuesday", True)


def test_entries_are_sealed_and_a_full_history_still_takes_events(place, server):
    remote = place.remote()
    remote.write("first", b"plain text" * 90_000)
    with pytest.raises(Refused, match="no room"):
        remote.write("second", bytes(500_000))
    remote.write("event.erasure", bytes(500_000))
    assert remote.read("first") == b"plain text" * 90_000
    assert not any(b"plain text" in path.read_bytes() for path in server.folder.glob("*.db*"))
    remote.delete("first")
    remote.write("second", bytes(400_000))


def test_runs_that_were_deleted_only_here_come_back_when_asked_for(place):
    place.pod_sends("pod")
    store = Store.temporary()
    store.delete_runs([run_id := place.record(store).id])
    place.observer_notes("Succeeded", {"pod": 0})
    assert not place.sync(store).fetched
    assert list(place.remote().unattended(store, None, dry_run=False, restores=True)) == [run_id]


def test_a_local_run_that_a_colleague_erases_is_not_sent_again(place):
    owner, colleague, with_local = Store.temporary(), Store.temporary(), replace(SUBSCRIPTION, with_local=True)
    run = records.ingest(owner, records.run(kind="Local", namespace="", cluster=None), [])
    assert not place.sync(owner).sent
    assert place.sync(owner, with_local).sent == place.sync(colleague).fetched == {run.id}
    erase(colleague, list(colleague.catalog.all()), None)
    place.sync(colleague)
    report = place.sync(owner, with_local)
    assert (report.erased, report.sent) == ({run.id}, set())


def test_reading_ahead_gives_each_entry_in_any_order(place):
    remote, contents = place.remote(), {f"run.{number:03}": b"%d\n" % number * number for number in range(1, 40)}
    contents["run.020"] = os.urandom(800_000)
    for name, content in contents.items():
        remote.write(name, content)
    for order in (sorted(contents), sorted(contents, reverse=True)):
        assert {name: remote.read(name) for name in order} == contents
    assert remote.read("run.000") is None


def test_a_namespace_takes_only_what_is_its_own():
    store = Store.temporary()
    places = {"ours": {}, "theirs": {"namespace": "other"}, "far": {"cluster": Cluster("elsewhere")}}
    places["local"] = {"kind": "Local", "namespace": "", "cluster": None}
    for name, where in places.items():
        records.ingest(store, records.run(name, [], **where), [])
    events = {"ours": ["default", "other"], "theirs": ["other"], "local": [""], "general": []}

    def taken(scope):
        runs = {run.workload.name for run in store.catalog.all() if scope.takes_run("default", run)}
        return runs, {name for name, about in events.items() if scope.takes_event("default", Event("tag", name, about))}

    with_local = replace(SUBSCRIPTION, with_local=True)
    assert taken(Scope(SUBSCRIPTION, records.CLUSTER, True)) == ({"ours"}, {"ours", "general"})
    assert taken(Scope(with_local, records.CLUSTER, True)) == ({"ours", "local"}, {"ours", "general", "local"})
    assert taken(Scope(with_local, records.CLUSTER, False)) == ({"ours"}, {"ours"})
