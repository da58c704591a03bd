import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_lineage.answers.details import details
from kubectl_lineage.ingest import Ingest, staging
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.store import Store
from kubectl_lineage.views.output import print_data
from kubectl_lineage.views.record import run_data
from kubectl_lineage.views.show import describe
from tests.support.records import end, frames, idle, ingest, moment, read, run, s3, start, task, wrote

WHOLE = frames(start(), read("/data/a"), end())
SOURCE = ["label", "pod", "main", None, 0, "forged"]
VALID = [
    start(),
    wrote("/data/a"),
    s3("in", "s3://b/k", ranges=[[0, 1]]),
    {"t": "environment", "variables": {"RANK": "1"}},
    {"t": "rollup", "scope": "", "path": "/data", "files": 1, "size": 1, "digest": None},
    {"t": "scope", "id": "r", "name": "f", "started": 1, "finished": 2},
    {"t": "gap", "reason": "Why", "message": "because"},
    idle(1),
    end(),
]
ODD = [
    None,
    True,
    -1,
    0,
    2**63 - 1,
    2**63,
    1.5,
    float("nan"),
    "",
    "/",
    "/\ud800",
    "/\udcff",
    "/a\0",
    "/\x1b[2J",
    "g" * 64,
]
ODD += [[], {}, [[]], [[2, 1]], [["/", "s3:/"]], {"a": 1}, {"\udcff": "\n"}, "/" + "a/" * 5000, "x" * 140_000]


def forge(source=SOURCE, number=0, records=()):
    return zlib.compress(json.dumps([source, number, records]).encode())


@st.composite
def forgeries(draw):
    source, records = list(SOURCE), draw(st.lists(st.sampled_from(VALID), min_size=1, max_size=4))
    for position, record in enumerate(records):
        records[position] = record | {draw(st.sampled_from(sorted(record))): draw(st.sampled_from(ODD))}
    if draw(st.integers(0, 4)) == 0:
        source[draw(st.integers(1, 5))] = draw(st.sampled_from(ODD))
    return forge(
        source, draw(st.sampled_from([0, 0, 1, 2**62, -1, "0"])), draw(st.sampled_from([records] * 9 + [7, [7]]))
    )


@settings(max_examples=150)
@given(st.lists(forgeries() | st.binary(max_size=20), max_size=3))
def test_no_field_can_crash_ingest_or_what_shows_it(tmp_path_factory, forged):
    store = Store.open(tmp_path_factory.getbasetemp() / "in-memory", create=False)
    record = ingest(store, run(), WHOLE + forged)
    assert "/data/a" in [use.path for each in record.tasks for use in each.inputs]
    shown = details(store, store.catalog.get(record.id), Roles())
    assert all(line.isprintable() for wide in (False, True) for line in describe(shown, wide))
    print_data(run_data(shown), "yaml")
    assert ingest(store, run(), []) == record


def test_frames_enter_neither_another_run_nor_another_pod(store):
    skeleton = run(tasks=[task("pod"), task("victim")])
    session = Ingest(store, skeleton)
    for plain in frames(read("/data/planted"), label="other") + frames(read("/data/posed"), pod="victim"):
        session.add_opened(plain, ("pod", "main", 0))
    for plain in frames(start(), end(), pod="victim"):
        session.add_opened(plain, ("victim", "main", 0))
    record = store.load_run(session.finish(skeleton).id)
    assert {each.pod: [use.path for use in each.inputs] for each in record.tasks} == {
        "pod": ["/data/posed"],
        "victim": [],
    }


@pytest.mark.parametrize("bomb", [b"[" * 200_000, b'["' + b"a" * 100_000_000], ids=["deep", "large"])
def test_a_frame_that_unpacks_enormously_is_dropped(store, bomb):
    assert ingest(store, run(), [*WHOLE, zlib.compress(bomb, 1)]).complete


def test_a_malformed_record_is_a_gap_and_spares_its_neighbours(store):
    far_future = read("/data/future", modified=moment(10**11))
    record = ingest(store, run(), frames(start(), [read("/data/a"), read("/data/b", size=-1), far_future], end()))
    assert [gap.reason for gap in record.gaps] == ["InvalidRecords"]
    assert [use.path for use in record.tasks[0].inputs] == ["/data/a", "/data/future"]


def test_a_flood_of_streams_is_cut_off_and_stays_a_gap(store, monkeypatch):
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 100_000)
    flood = [plain for number in range(200) for plain in frames([start(), end()], stream=f"s{number}")]
    assert [gap.reason for gap in ingest(store, run(), flood).gaps] == ["TooLarge"]
    monkeypatch.undo()
    assert not ingest(store, run(), []).complete
