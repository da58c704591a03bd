"""Names a stored run's files by another mount map."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_lineage.ingest.ingest import Ingest
from kubectl_lineage.ingest.ledger import stored_ledger
from kubectl_lineage.ingest.naming import Namer
from kubectl_lineage.model import SIDES, Run
from kubectl_lineage.model.events import Event
from kubectl_lineage.store import Store


def remap(
    store: Store, run_id: str, mount_map: Sequence[tuple[str, str]], dry_run: bool, user: str | None = None
) -> int:
    """Returns how many files get another name. A sync carries the new map to other stores."""
    with store.transaction(write=not dry_run):
        run = store.load_run(run_id, files=False)
        renamed = _count_renamed(store, run, dict(mount_map))
        if renamed and not dry_run:
            store.events.add(Event("remap", run_id, [run.workload.namespace], dict(mount_map), user=user))
            apply_remap(store, run_id)
    return renamed


def apply_remap(store: Store, run_id: str) -> None:
    """Gives the run the last map that anyone chose for it, if it is stored and has another."""
    event = store.events.last("remap", run_id)
    ledger = stored_ledger(store, run_id) if event else None
    if not (event and ledger) or ledger.observed_run.workload.namespace not in event.namespaces:
        return
    if ledger.mount_map != event.details:
        with store.exchanges.relaying():
            ingest = Ingest(store, ledger.observed_run, mount_map=event.details.items())
            ingest.finish(ledger.observed_run, forget_mount_map=True)


def _count_renamed(store: Store, run: Run, mount_map: dict[str, str]) -> int:
    files = store.files(run.id)
    namers = {task.id: Namer(run, task, mount_map) for task in run.tasks if not task.parent}
    renamed = 0
    for task in run.tasks:
        namer = namers[task.parent or task.id]
        uses = ((side, use) for side in SIDES for use in files(task, side))
        renamed += sum(namer.name_in(side, use.path) != (use.uri, use.endpoint) for side, use in uses if use.path)
        renamed += sum(each.files for each in task.all_rollups if namer.folder(each.path)[0] != each.uri)
    return renamed
