"""Judges the trainings of run.py and their records by what is on the volume. Each function yields what is wrong."""

import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.chaos.training import INPUTS, digest

EMPTY = digest("")


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)

    def __add__(self, other):
        return Outcome(self.counts + other.counts, self.violations + other.violations)

    @classmethod
    def judged(cls, name, counts, violations, evidence):
        """Saves the evidence if there is a violation."""
        if not (violations := list(violations)):
            return cls(counts)
        with tempfile.NamedTemporaryFile("w", prefix=f"chaos-{name}-", suffix=".json", delete=False) as file:
            json.dump(evidence, file, indent=1)
        return cls(counts, [f"{name}: {violation} (see {file.name})" for violation in violations])


class Diary:
    """What one execution of the training says that it did."""

    def __init__(self, events):
        self.events = events
        self.name, self.index, self.pod = (events[0][key] for key in ("execution", "index", "pod"))
        self.is_repeat = events[0]["is_repeat"]
        self.has_ended = events[-1]["event"] == "ended"
        self.fault = next((event["fault"] for event in self.all("fault")), None)

    def all(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def versions(self, kind):
        return {(event["path"], event["sha256"]) for event in self.all(kind)}


def diaries_in(text):
    events = defaultdict(list)
    for event in map(json.loads, text.splitlines()):
        events[event["execution"]].append(event)
    return [Diary(each) for each in events.values()]


def harm_done(job, indexes, diaries, models, deleted_pods):
    """`models` is each index's result, from the volume."""
    for index in range(indexes):
        weights = f"{job} {index}"
        for text in INPUTS.values():
            weights = digest(weights + text)
        if models.get(index) != weights:
            yield f"changed result: index {index} gave {models.get(index)}"
    spared = [diary for diary in diaries if diary.pod not in deleted_pods and diary.fault != "crash"]
    yield from (f"changed result: {diary.name} ended early" for diary in spared if not diary.has_ended)
    yield from (f"second execution: {diary.name} in one container" for diary in diaries if diary.is_repeat)
    for index, times in Counter(diary.index for diary in spared).items():
        if times > 1:
            yield f"second execution: index {index} ran {times} times unharmed"


def lies_in(record, diaries):
    """The record may be of any moment, and the diaries are of the end."""
    told = {}
    for task in record["tasks"]:
        uses = [(side, use) for side in ("inputs", "outputs", "superseded") for use in task[side]]
        uses = [(side, {**use, "path": use["path"] or use["uri"]}) for side, use in uses]
        uses = [(side, use) for side, use in uses if not use["path"].startswith(("/data/diary/", "/data/benchmarks/"))]
        own = [diary for diary in diaries if diary.pod == task["podUid"]]
        named = [diary for diary in own if any(diary.name in use["path"] for _, use in uses)]
        if len(named) > 1:
            yield f"wrong hash: task {task['id']} merges {len(named)} executions"
        for diary in named:
            told[diary.name] = uses
        for side, use in uses:
            if use["sha256"] and (use["path"], use["sha256"]) not in _possible(side, named or own, diaries, record):
                yield f"wrong hash: task {task['id']} has {use} among its {side}"
    if record["complete"]:
        for diary in diaries:
            yield from (f"shown as complete: {diary.name} {lack}" for lack in _lacks(diary, told.get(diary.name, [])))


def _possible(side, own, everyone, record):
    """An execution may be killed between a step and its line in the diary, or between an open and a write."""
    if side == "inputs":
        possible = {version for diary in own for version in diary.versions("read")}
        fetches = [event for diary in own for event in diary.all("fetching")]
        possible |= {(url, event["sha256"]) for event in fetches for url in event["urls"]}
        if not all(diary.has_ended for diary in own):
            possible |= {(f"/data/{name}", digest(text)) for name, text in INPUTS.items()}
            possible |= {version for diary in everyone for version in diary.versions("writing")}
        return possible
    writes = [event for diary in own for event in diary.all("writing")]
    possible = {(event["path"], event["sha256"]) for event in writes}
    if side == "superseded" or not record["complete"] or not all(diary.has_ended for diary in own):
        possible |= {(event["draft"], event["sha256"]) for event in writes}
        possible |= {(path, EMPTY) for path, _ in possible if not path.endswith(("/checkpoint", "/model", "/last"))}
    return possible


def _lacks(diary, uses):
    inputs = {use["path"] for side, use in uses if side == "inputs"}
    outputs = defaultdict(set)
    for side, use in uses:
        if side != "inputs":
            outputs[use["path"]].add(use["sha256"])
    if not diary.all("wrote"):
        return  # Nothing tells which task is this one.
    yield from (f"read {path}" for path, _ in diary.versions("read") if path not in inputs)
    yield from (f"fetched {event['urls'][0]}" for event in diary.all("fetched") if inputs.isdisjoint(event["urls"]))
    unfinished = {event["path"] for event in diary.events[-1:] if event["event"] == "writing"}
    for path, sha256 in {event["path"]: event["sha256"] for event in diary.all("wrote")}.items():
        if not outputs[path] or not (path in unfinished or outputs[path] & {sha256, None}):
            yield f"last wrote {sha256} to {path}, and the record has {outputs[path] or 'nothing'}"


def stale_hashes(record, events):
    """Of a run of reuse_round.py. No two versions of a file have the same bytes."""
    versions = {
        kind: {(event["path"], event["sha256"]) for event in events if event["event"] == kind}
        for kind in ("read", "wrote")
    }
    if not versions["read"] and record["status"] == "Succeeded":
        yield "changed result: it read nothing"
    # A file that is truncated is empty for a moment, and a draft may be seen before it is renamed.
    written = versions["wrote"] | {(f"{path}.draft", sha256) for path, sha256 in versions["wrote"]}
    possible = {"inputs": versions["read"], "outputs": versions["wrote"]}
    possible["superseded"] = written | {(path, EMPTY) for path, _ in written}
    for side in possible:
        uses = [use for task in record["tasks"] for use in task[side] if "/shard-" in (use["path"] or "")]
        for use in uses:
            if use["sha256"] and (use["path"], use["sha256"]) not in possible[side]:
                yield f"wrong hash: it has {use} among its {side}"
    listed = {use["path"] for task in record["tasks"] for use in task["inputs"]}
    if record["complete"]:
        yield from (f"shown as complete: read {path}" for path, _ in versions["read"] if path not in listed)


def differences(answers, recorded):
    """`answers` are those of each store after syncing, by run. `recorded` are the runs that any had before."""
    (first, expected), *others = answers.items()
    for store, theirs in answers.items():
        yield from (f"lost run: {store} lacks {run}" for run in sorted(recorded.union(*answers.values()) - set(theirs)))
    for store, theirs in others:
        for run in sorted(theirs.keys() & expected.keys()):
            for question in (each for each in expected[run] if theirs[run][each] != expected[run][each]):
                yield f"different answers: {first} and {store} to {question} {run}"
