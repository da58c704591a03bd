from hashlib import sha256

import pytest
from nacl.public import PrivateKey

from kubectl_lineage.ingest import allowance
from kubectl_lineage.ingest.remap import remap
from pod_shim.protocol.frames import Frame, Source, pack, pack_files
from tests.support.records import LABEL, end, frames, ingest, ingest_unsorted, moment, read, run, s3, seal, start

LONG = "x" * 2000
SMALL_RESERVE = 200_000


@pytest.fixture(autouse=True)
def small_reserves(monkeypatch):
    """So that a few frames show the proportion."""
    monkeypatch.setattr(allowance, "_ORDINARY_RESERVE", SMALL_RESERVE)
    monkeypatch.setattr(allowance, "_BULK_RESERVE", SMALL_RESERVE)


def bytes_in(store):
    store.release_space()
    return (store.folder / "store.db").stat().st_size


def each(record, per_frame=50, frame_count=20):
    return [[record(frame * per_frame + row) for row in range(per_frame)] for frame in range(frame_count)]


FORGERIES = {
    "long paths": [start(), *each(lambda n: read(f"/{LONG}{n}", None))],
    "paths of middling length": [start(), *each(lambda n: read(f"/{'x' * 480}{n}", None), 200)],
    "a long mount": [start(mounts=[("/m", f"s3://{LONG}")]), *each(lambda n: read(f"/m/{n}", None))],
    "reasons": [start(), *each(lambda n: read(f"/{n}", None, unhashed=LONG))],
    "versions of objects": [start(), *each(lambda n: s3("in", f"s3://b/{n}", LONG, version_id=LONG))],
    "endpoints": [start(), *each(lambda n: s3("in", f"s3://b/{n}", endpoint=f"{LONG}{n}"))],
    "variables": [start(), *each(lambda n: {"t": "environment", "variables": {f"{LONG}{n}": "1"}})],
    "ray tasks": [start(pod=LONG), *each(lambda n: {"t": "scope", "id": str(n), "name": LONG, "started": 1})],
    "rollups": [start(), *each(lambda n: {"t": "rollup", "scope": "", "path": f"/{LONG}{n}", "files": 1, "size": 1})],
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_no_field_grows_it_out_of_proportion_and_what_is_cut_is_a_gap(store, forgery):
    before, plains = bytes_in(store), frames(*FORGERIES[forgery], end())
    for _ in range(2):
        record = ingest(store, run(tasks=[]), plains)
        assert "TooLarge" in [gap.reason for gap in record.gaps]
    assert bytes_in(store) - before < 5 * SMALL_RESERVE + 100 * sum(map(len, plains))


def test_making_up_many_runs_gains_nothing(store):
    key, before = PrivateKey.generate(), bytes_in(store)
    told = [start(), *each(lambda n: read(f"/{LONG}{n}", None), 20, 1), end()]
    plains = [plain for number in range(40) for plain in frames(*told, label=f"l{number}", pod=f"p{number}")]
    ingest_unsorted(store, [seal(plain, key) for plain in plains], [key], [], None)
    assert bytes_in(store) - before < 5 * SMALL_RESERVE + 30 * sum(map(len, plains))


@pytest.mark.parametrize(
    ("folder", "is_hashed"), [("/data/imagenet/train", False), ("/data" + "/experiments" * 25, True)]
)
def test_real_files_pay_for_themselves_and_survive_a_remap(store, folder, is_hashed):
    """Beyond the reserve, so that a million would."""

    def row(number):
        path = f"{folder}/n{number // 1000:08}/{number:07}.JPEG".encode()
        result = sha256(path).digest() if is_hashed else "hashing is off"
        return "", "in", number, path, 4096, moment(-1), moment(1) + number * 51_237, result, "current", ""

    source, plains = Source(LABEL, "pod", "main", None, 0, "s"), frames(start())
    per_frame = 60 if is_hashed else 500
    for first in range(0, 12_000, per_frame):
        records, digests = pack_files([row(number) for number in range(first, first + per_frame)])
        plains.append(pack(Frame(source, len(plains), records), digests))
    record = ingest(store, run(), [*plains, pack(Frame(source, len(plains), [end()]))])
    assert record.complete and len(record.tasks[0].inputs) == 12_000
    assert remap(store, record.id, [("/data", "s3://a-bucket-with-a-long-name/v2")], dry_run=False) == 12_000
    assert store.load_run(record.id, files=False).complete
