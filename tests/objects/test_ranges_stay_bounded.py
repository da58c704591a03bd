import json
import random
import tracemalloc
import zlib
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pod_shim.protocol.frames import MAX_PLAIN
from pod_shim.recorder.network.objects import MAX_RANGES, merge_ranges
from tests.objects.collecting import objects_into

NOTE = {"side": "in", "uri": "s3://b/k", "endpoint": None, "etag": "e", "version_id": None}
RANGES = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9)).map(lambda pair: (pair[0], sum(pair))))


def covered(ranges):
    return {byte for first, last in ranges for byte in range(first, last + 1)}


def read(offsets, length, size, flush_every):
    records = []
    objects = objects_into(records)
    for count, offset in enumerate(offsets, 1):
        objects.add_note("", count, {**NOTE, "size": size, "range": [offset, offset + length - 1]})
        if count % flush_every == 0:
            objects.flush()
    objects.flush()
    return records


@given(RANGES, st.integers(1, 20))
def test_merging_loses_no_byte_and_admits_any_that_it_adds(ranges, limit):
    merged, widened = merge_ranges(ranges, limit)
    assert len(merged) <= limit
    assert covered(merged) > covered(ranges) if widened else covered(merged) == covered(ranges)
    assert all(left[1] + 1 < right[0] for left, right in pairwise(merged))


@given(st.lists(st.integers(0, 200)), st.integers(1, 5))
def test_the_records_add_up_to_what_was_read(offsets, flush_every):
    sent = [span for record in read(offsets, 3, 1000, flush_every) for span in record["ranges"]]
    assert covered(sent) == covered((offset, offset + 2) for offset in offsets)


def test_100000_adjacent_reads_are_one_whole_read():
    records = read(range(0, 1_000_000, 10), 10, 1_000_000, flush_every=10_000)
    assert len(records) == 10
    assert (records[-1]["ranges"], records[-1]["widened"]) == (None, False)


def test_50000_scattered_reads_take_bounded_memory_and_frames():
    generator = random.Random(1)
    tracemalloc.start()
    records = read((generator.randrange(1 << 40) for _ in range(50_000)), 10, 1 << 41, flush_every=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    assert len(records) < 200
    assert records[-1]["widened"]
    assert max(len(zlib.compress(json.dumps(record).encode())) for record in records) < MAX_PLAIN - 1100
    assert len(merge_ranges([span for record in records for span in record["ranges"]], 10**6)[0]) <= MAX_RANGES
