"""Seeded damage to what the page asks, and to the field that `runs` sorts by."""

import json
import random
from contextlib import suppress

import pytest

from kubectl_lineage import LineageError, open_store
from kubectl_lineage.api.browsing import Browser
from kubectl_lineage.errors import MALFORMED
from kubectl_lineage.web.server import checked_arguments
from tests.web.scenario import shard

RUN, FILE = "job/train-25", {"uri": shard(250).uri, "version": shard(250).sha256}
QUESTIONS = {
    "runs": {"search": "lr>0.01", "status": "Failed", "since": "9d", "sort": "-arg.lr", "page": 0}
    | {"columns": ["metric.loss", "read"], "plot": ["arg.lr", "metric.loss"]},
    "run": {"name": RUN, "task": None},
    "folder": {"name": RUN, "side": "inputs", "task": None, "search": "shard", "folder": "pvc://data/", "offset": 0},
    "sources": {"name": RUN},
    "snapshot": {"name": RUN, "sha256": shard(250).sha256},
    "search": {"search": "shard-25", "page": 0},
    "file": FILE | {"page": 0},
    "models": FILE,
    "graph": {"name": RUN, "steps": [[True, ""]]} | FILE,
    "compare": {"a": RUN, "b": shard(250).uri},
}
PIECES = ["", "/", "*", ".", "%", "-", "{", "\\", "\0", "\udcff", "\ud800", "é", "://", "9" * 30]
VALUES = [None, True, 0, -1, 2**39, 1.5, "", [], [""], [[True]], {}]


def damaged(value, dice):
    if isinstance(value, str) and dice.random() < 0.85:
        at = dice.randint(0, len(value))
        return value[:at] + dice.choice(PIECES) + value[at + dice.choice([0, 1, 99]) :]
    if isinstance(value, list) and dice.random() < 0.85:
        return [damaged(item, dice) if dice.random() < 0.5 else item for item in value]
    return dice.choice(VALUES)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_damaged_question_is_answered_or_explained(site, name):
    dice, method, good = random.Random(name), getattr(Browser(open_store(site.plugin.store)), name), QUESTIONS[name]
    assert method(**checked_arguments(method, json.dumps(good)))
    for _ in range(25):
        key = dice.choice(list(good))
        try:
            arguments = checked_arguments(method, json.dumps(good | {key: damaged(good[key], dice)}))
        except MALFORMED:
            continue
        with suppress(LineageError):
            assert json.dumps(method(**arguments), allow_nan=False)


def test_a_damaged_field_sorts_all_runs_or_is_explained(site):
    dice, store = random.Random(0), open_store(site.plugin.store)
    for field in ("{.workload.name}", ".metrics.loss", ".labels.a\\.b", "AGE", ".metadata.creationTimestamp"):
        assert len(store.runs(sort_by=field, with_tags=False)) == len(site.ids)
        for _ in range(10):
            with suppress(LineageError):
                at = dice.randrange(len(field))
                odd = field[:at] + dice.choice(PIECES) + field[at + dice.choice([0, 1, 99]) :]
                assert len(store.runs(sort_by=odd, with_tags=False)) == len(site.ids)
