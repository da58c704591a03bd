import itertools
from dataclasses import replace

from kubectl_lineage.model import Run, Workload, run_id
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.runs import UNKNOWN_KIND
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.erasing import erase
from kubectl_lineage.sync.folders import open_folder
from kubectl_lineage.sync.remote import Refused
from kubectl_lineage.sync.syncing import sync
from tests.support.records import end, frames, ingest, read, run, start, task, use
from tests.support.syncing import new_store, runs_in, sync_with


def frames_of(name):
    return frames(start(name=name), read("/data/a"), end(), pod=name, label=name)


def recorded(store, name="train", is_whole=True):
    return ingest(store, run(name, [task(name)], name), frames_of(name) if is_whole else [])


def erase_all(store):
    with store.transaction():
        erase(store, list(store.catalog.all()), "someone")


def test_a_deleted_run_stays_out_until_it_is_recorded_again_and_is_then_made_whole(remote):
    def sync_by_itself():
        sync(store, [open_folder(str(remote), may_create=False, dry_run=False)], Subscription(str(remote)))

    whole = recorded(store := new_store())
    sync_with(store, remote)
    store.delete_runs([whole.id])
    recorded(poorer := new_store(), is_whole=False)
    sync_with(poorer, remote, fetches=False)
    sync_by_itself()
    assert not runs_in(store)

    assert not recorded(store, is_whole=False).complete
    sync_by_itself()
    assert store.load_run(whole.id).tasks == whole.tasks


def test_a_store_that_only_sends_does_not_put_an_erased_run_back(remote):
    recorded(sender := new_store())
    sync_with(sender, remote, fetches=False), sync_with(other := new_store(), remote)
    other.events.add(Event("tag", "subject", []))
    erase_all(other)
    sync_with(other, remote, namespace="another")

    sync_with(sender, remote, fetches=False)
    assert not runs_in(sender) and not list(remote.glob("run.*")) and not sender.events.history("tag")
    assert sync_with(sender, remote).fetched_events == {"tag": 1}


def test_an_erasure_takes_the_files_of_the_runs_earlier_entries_too(remote):
    store = new_store()
    for folder, files in (("first", 2100), ("second", 2100), ("third", 1)):
        inputs = [use(f"/data/{folder}/{number}", str(number)) for number in range(files)]
        store.save_run(run("large", [task("large", inputs=inputs)], "large"))
        sync_with(store, remote)
    sync_with(other := new_store(), remote)
    assert runs_in(other) == runs_in(store) and list(remote.glob("part.*"))

    erase_all(other)
    sync_with(other, remote)
    assert {path.name.partition(".")[0] for path in remote.iterdir()} == {"event", "kubectl-lineage-remote"}


def test_runs_are_still_sent_to_a_remote_that_lets_nothing_be_deleted(remote):
    def refuse(name):
        raise Refused("Access Denied")

    recorded(store := new_store(), "erased")
    sync_with(store, remote)
    erase_all(store)
    for is_whole in (False, True):
        record = recorded(store, is_whole=is_whole)
        report = sync_with(store, remote, lambda it: setattr(it, "delete", refuse))
        assert report.sent == {record.id} and ["erased run stays" in each for each in report.refused] == [True]


def test_a_run_that_one_followed_and_another_ingested_from_files_is_one_run(tmp_path):
    for number, order in enumerate(itertools.permutations(range(3))):
        stores, remote = [new_store() for _ in range(3)], tmp_path / str(number)
        follower, ingester, _ = stores
        seen = run("train", [task("train")], "train")
        seen = replace(seen, id=run_id("train", "uid"), workload=replace(seen.workload, uid="uid"))
        ingest(follower, seen, [])
        ingest(ingester, Run(run_id("train", ""), "train", Workload(UNKNOWN_KIND, "", "train")), frames_of("train"))
        for index in order * 2:
            sync_with(stores[index], remote)
        for store in stores:
            (record,) = runs_in(store).values()
            assert (record.id, record.workload, record.complete) == (seen.id, seen.workload, True), order
