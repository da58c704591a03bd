"""Which tags go into an archive, and which of an archive's a store takes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from kubectl_lineage.model import SIDES, Rollup, Run
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.selections import Selection
from kubectl_lineage.model.tags import Tag, tag_in
from kubectl_lineage.store import Store


def tags_about(store: Store, run_ids: Sequence[str]) -> list[Event]:
    """Those on one of the runs, or on anything that one read or wrote. Oldest first."""
    events = store.events.current("tag").values()
    tags = [(event, store.web_names.renamed(tag.on)) for event in events if (tag := tag_in(event))]
    selections = {selection for _, each in tags for selection in each}
    unmet = {selection for selection in selections if not selection.run}
    wanted = set(run_ids)
    met = {selection for selection in selections if selection.run in wanted}
    for run_id in run_ids:
        if unmet:
            met.update(_touched(store, store.load_run(run_id, files=False), unmet))
            unmet -= met
    return sorted((event for event, each in tags if met.intersection(each)), key=lambda event: event.at)


def add_tag(store: Store, event: Event) -> Tag | None:
    """Returns it if it is new. An archive never changes or removes a tag that the store has, or once had."""
    tag = tag_in(event)
    if event.kind != "tag" or not tag or tag.subject != event.subject or event.at < 0:
        raise ValueError("not a tag")
    with store.transaction():
        if store.events.last("tag", event.subject):
            return None
        # With a time in the future, it would outlast the team's later word.
        store.events.insert(replace(event, at=min(event.at, time.time_ns())), is_own=True)
    return tag


def _touched(store: Store, run: Run, selections: set[Selection]) -> Iterator[Selection]:
    rollups = [rollup for task in run.tasks for rollup in task.all_rollups]
    yield from (each for each in selections if any(_may_cover(each, rollup) for rollup in rollups))
    # These three rule out nearly every file at once, however many tags there are.
    hashes = {sha256 for each in selections for sha256 in each.hashes}
    uris = {uri for each in selections for uri in each.unhashed_uris}
    stems = tuple({each.stem for each in selections if each.place})
    files, unmet = store.files(run.id), set(selections)
    for task, side in product(run.tasks, SIDES):
        for file in files(task, side):
            if file.sha256 in hashes or file.uri in uris or file.uri.startswith(stems):
                covering = {each for each in unmet if each.covers(file)}
                unmet -= covering
                yield from covering


def _may_cover(selection: Selection, rollup: Rollup) -> bool:
    names = selection.stem, selection.name, *selection.unhashed_uris
    return selection.has_name(rollup.folder) or any(name.startswith(rollup.folder) for name in names)
