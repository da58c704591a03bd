import contextlib
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from pod_shim.protocol import journal
from pod_shim.protocol.frames import MAX_PLAIN, SEAL_OVERHEAD, FileRow, Source, to_line, unpack
from pod_shim.recorder.environment.start import opening_records
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets
from tests.support.records import start

SOURCE = Source("0123456789ab", "0f8fad5b-d9cb-469f-a165-70867728950e", "main", None, 0, "ba9876543210")
MOMENTS = st.integers(0, 2**52).map(lambda microseconds: microseconds * 1000)
PATHS = st.binary(max_size=600).map(lambda name: b"/" + name.replace(b"\0", b"").replace(b"..2", b"") + b"x")
RESULTS = st.binary(min_size=32, max_size=32) | st.just("changed")


def sent(rows=(), records=()):
    frames = []
    sender = Sender(SOURCE, frames.extend, MAX_PLAIN, Secrets({}))
    for row in rows:
        sender.file(FileRow(*row))
    for record in records:
        sender.record(record)
    sender.flush({"t": "end", "at": 1, "exit_code": 0})
    assert [unpack(frame).number for frame in frames] == list(range(len(frames)))
    assert all(len(to_line(frame + bytes(SEAL_OVERHEAD))) <= 4096 for frame in frames)
    *received, last = (record for frame in frames for record in unpack(frame).records)
    assert last["t"] == "end"
    return frames, received


@settings(max_examples=50)
@given(st.lists(st.tuples(PATHS, st.integers(0, 2**50), MOMENTS, MOMENTS, RESULTS), max_size=60))
def test_files_arrive_as_they_were_sent(files):
    rows = [("", "in", version, *file, "current", "") for version, file in enumerate(files)]
    received = sent(rows)[1]
    fields = ("size", "modified", "at")
    assert files == [
        (os.fsencode(each["path"]), *map(each.get, fields), each["unhashed"] or bytes.fromhex(each["sha256"]))
        for each in received
    ]


def test_a_file_takes_at_most_80_bytes_of_the_log():
    def row(index):
        noise = int.from_bytes(os.urandom(4), "big")
        path = b"/data/train/n%08d/n%08d_%d.JPEG" % (noise % 1000, noise % 1000, index)
        return (
            "",
            "in",
            index,
            path,
            noise % 200_000,
            17 * 10**17 + noise,
            18 * 10**17 + index * 10**6,
            os.urandom(32),
            "current",
            "",
        )

    frames, _ = sent(map(row, range(5000)))
    assert sum(len(to_line(frame + bytes(SEAL_OVERHEAD))) for frame in frames) <= 80 * 5000


def test_an_entry_too_large_for_a_frame_is_a_gap():
    path = b"/" + os.urandom(4000).replace(b"\0", b"")
    _, received = sent(
        [("", "in", 1, b"/a", 1, 1, 0, "why", "current", ""), ("", "in", 2, path, 1, 1, 0, "why", "current", "")]
    )
    assert [record.get("path") or record["reason"] for record in received] == ["/a", "RecordTooLarge"]


def test_a_huge_environment_is_split_and_a_huge_command_is_cut():
    environment = {f"SERVICE_{index}": os.urandom(20).hex(" ") for index in range(1000)}
    huge = start() | {"command": ["python", "-c", os.urandom(50_000).hex(" ")]}
    variables = environment | {"HF_TOKEN": "x"}
    opening, *rest = sent(records=opening_records(huge, variables, Secrets(variables), SOURCE, MAX_PLAIN))[1]
    assert opening["command"][:2] == ["python", "-c"] and opening["command"][2].endswith("...")
    assert {name: value for part in rest for name, value in part["variables"].items()} == environment | {
        "HF_TOKEN": "***"
    }


ENTRIES = st.tuples(st.sampled_from([0, 8, 64, 72, 80, 2**31]), st.integers(0, 255), st.binary(max_size=80))


@given(entries=st.lists(ENTRIES, max_size=6), tail=st.integers(0, 600))
def test_a_damaged_journal_is_read_or_refused_but_never_hangs(tmp_path_factory, entries, tail):
    path = tmp_path_factory.getbasetemp() / "journal"
    with path.open("wb") as file:
        file.truncate(journal.FIRST_ENTRY + journal.CHUNK)
        file.seek(journal.FIRST_ENTRY)
        file.writelines(size.to_bytes(4, "little") + bytes([kind]) + rest for size, kind, rest in entries)
    with contextlib.closing(journal.Journal(str(path))) as reader, contextlib.suppress(ValueError):
        while left := reader.unread(tail):
            assert all(isinstance(event.name, bytes) for event in reader.read(tail, patient=False))
            assert reader.unread(tail) < left
