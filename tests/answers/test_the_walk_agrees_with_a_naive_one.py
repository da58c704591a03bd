"""The documented rules, one file at a time and with no index, on seeded histories of runs that overlap."""

import random
from typing import NamedTuple

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.store import Store
from tests.support import records
from tests.support.history import file
from tests.support.records import moment

SKEW = 2
PLACES = ["a", "b", "c", "d", "e", "f", "train.log"]
ACTIONS = ["read", "read", "ranks", "write", "write", "missed", "copy", "fetch", "move"]


class Event(NamedTuple):
    run: str
    task: str
    started: int
    is_write: bool
    place: str
    content: str
    at: int
    modified: int
    fetched: bool = False

    @property
    def group(self):
        """In every other run, the last rank speaks to nobody."""
        return int(int(self.run[-1]) % 2 and self.task.endswith("-2"))


def simulate(rng):
    """Tasks take turns on one disk. Some versions go unrecorded, and some files are moved by hand."""
    disk = {place: (f"raw-{place}", 0) for place in PLACES}
    events, tasks, now, contents = [], [], 10, []
    for number in range(90):
        now += rng.choice([1, 1, 3, 400])
        if not tasks or rng.random() < 0.2:
            tasks += [(f"run-{number}", f"pod-{number}-{rank}", now, set()) for rank in range(rng.choice([1, 1, 3]))]
            tasks = tasks[-5:]
            continue
        run, task, started, seen = rng.choice(tasks)
        place, action = rng.choice([*PLACES, *list(disk)[-3:]]), rng.choice(ACTIONS)
        if action == "write" and rng.random() < 0.3:
            place = f"new-{number}"  # The walk has a short cut for a name that is written once.
        if action in ("read", "ranks"):
            for _, reader, _, has_seen in [it for it in tasks if it[0] == run and (action == "ranks" or it[1] == task)]:
                events.append(Event(run, reader, started, False, place, disk[place][0], now, disk[place][1]))
                has_seen.add(disk[place][0])
            continue
        known = {"copy": sorted(seen), "fetch": contents, "move": contents}.get(action)
        content = rng.choice(known) if known else rng.choice([f"new-{number}", f"new-{number}", "steady"])
        disk[place] = content, now
        contents.append(content)
        if action not in ("missed", "move"):
            events.append(Event(run, task, started, True, place, content, now, now, action == "fetch"))
    return events


def store(events, folder):
    stored, ids = Store.open(folder), {}
    for name in dict.fromkeys(event.run for event in events):
        tasks = {}
        for event in (event for event in events if event.run == name):
            task = tasks.setdefault(
                event.task, records.task(event.task, started=moment(event.started), group=event.group)
            )
            task.finished = moment(event.at)
            use = file(f"/data/{event.place}", event.content, event.at, modified=moment(event.modified) + 1)
            use.fetched = event.fetched
            (task.outputs if event.is_write else task.inputs).append(use)
        stored.save_run(run := records.run(name, list(tasks.values())))
        ids[run.id] = name
    return ids


class Naive:
    def __init__(self, events):
        self.events = [event for event in events if event.place != "train.log"]
        self.all_reads = [event for event in events if not event.is_write]
        self.reads = [event for event in self.events if not event.is_write or event.fetched]
        self.writes = [event for event in self.events if event.is_write]
        self.seen = {read: self.writes_seen_by(read) for read in self.reads}

    def own_reads(self, write):
        return [
            it for it in self.all_reads if (it.task, it.content) == (write.task, write.content) and it.at <= write.at
        ]

    def writes_seen_by(self, read):
        others = [write for write in self.writes if write.task != read.task]
        same = [write for write in others if write.content == read.content and write.at <= read.at]
        in_place = [write for write in same if write.place == read.place and not read.fetched]
        makers = [write for write in same if not write.fetched and not self.own_reads(write)]
        if read.fetched:
            makers = [write for write in makers if write.place != read.place]
        else:
            makers = [write for write in makers if write.started <= read.modified or read.modified == write.modified]
        if found := in_place or makers:
            last = found[-1]
            rivals = [it for it in found if it.run != last.run and it.place == last.place and it.at > last.started]
            return [(write, write.at, "hash") for write in (last, *rivals)]
        later = [it for it in others if it.place == read.place and it.started <= read.modified <= it.at]
        first_of_each = {write.task: write for write in reversed(later) if not read.fetched}
        return [(write, read.modified, "time") for write in first_of_each.values()]

    def causes(self, write, at, by):
        copied = self.own_reads(write) + ([write] if write.fetched and self.seen[write] else [])
        if copied and by != "time":
            return [read for read in copied if read in self.seen]
        return [
            read for read in self.reads if (read.run, read.group) == (write.run, write.group) and read.at <= at + SKEW
        ]

    def upstream(self, run):
        """Each run's distance, and the edges."""
        depths, edges = {run: 0}, set()
        nearest = {read: 0 for read in self.reads if read.run == run}
        waiting = list(nearest)
        for read in waiting:
            for write, at, by in self.seen[read]:
                depth = nearest[read] + (write.run != read.run)
                depths[write.run] = min(depth, depths.get(write.run, depth))
                edges.add((write.task, read.task, read.place, by))
                for cause in self.causes(write, at, by):
                    if depth < nearest.get(cause, depth + 1):
                        nearest[cause] = depth
                        waiting.append(cause)
        return depths, edges


@pytest.mark.parametrize("seed", range(30))
def test_both_directions_find_the_runs_and_edges_of_the_naive_walk(tmp_path, seed):
    events = simulate(random.Random(seed))
    names, naive, answers = store(events, tmp_path), Naive(events), open_store(tmp_path)
    upstream = {name: naive.upstream(name) for name in names.values()}
    for run, name in names.items():
        up = answers.trace(run).to_dict()
        edges = {(it["fromTask"], it["toTask"], it["uri"], it["by"]) for it in up["edges"]}
        assert {names[item["id"]]: item["depth"] for item in up["items"]} == upstream[name][0]
        assert edges == {
            (f"{a}:main:0:0", f"{b}:main:0:0", f"pvc://data/{at}", by) for a, b, at, by in upstream[name][1]
        }
        near = {other for other, depth in upstream[name][0].items() if depth <= 1}
        assert {names[other] for other in answers.trace(run, depth=1).run_ids} == near
        down = {names[item["id"]]: item["depth"] for item in answers.trace(run, down=True).to_dict()["items"]}
        assert down == {other: depths[name] for other, (depths, _) in upstream.items() if name in depths}
