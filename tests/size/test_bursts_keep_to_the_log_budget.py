"""The recorder's own sender, given all at once what a recorder that has fallen behind gives it. No pod runs."""

import hashlib

import pytest

from pod_shim.protocol.frames import MAX_PLAIN, SEAL_OVERHEAD, FileRow, Source, to_line, unpack
from pod_shim.recorder.files.hashing import NOT_YET
from pod_shim.recorder.network.objects import Objects
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets

BUDGET = 100 << 10


class Log:
    def __init__(self):
        self.frames, self.size = [], 0
        source = Source("label", "pod", "main", None, 0, "stream")
        self.sender = Sender(source, self._write, MAX_PLAIN, Secrets({}), BUDGET, lambda: self.size)

    def _write(self, frames):
        self.frames += frames
        self.size += sum(len(to_line(frame + bytes(SEAL_OVERHEAD))) for frame in frames)

    def end(self):
        """Returns the paths and URIs that stay listed, the count of files rolled up, and that of their names."""
        self.sender.flush({"t": "end", "at": 1, "exit_code": 0})
        records = [record for frame in self.frames for record in unpack(frame).records]
        files = {each["version"]: each for each in records if each["t"] == "file"}
        listed = {each["path"] for each in files.values() if each["state"] == "current"}
        listed |= {each["uri"] for each in records if each["t"] == "object"}
        rolled_up = sum(each["files"] for each in records if each["t"].endswith("rollup"))
        return listed, rolled_up, sum(len(each["steps"] or each["rests"]) for each in records if each["t"] == "names")


def output(path, is_hashed=True):
    row, digest = FileRow("", "out", 0, path.encode(), 3, 1, 1, NOT_YET), hashlib.sha256(path.encode()).digest()
    return row._replace(result=digest, identity=digest.hex()[:24]) if is_hashed else row


@pytest.mark.parametrize("first_unhashed", [0, 4000], ids=["hashed at once", "after cheap entries"])
def test_outputs_leave_room_for_the_model_and_for_all_their_names(first_unhashed):
    log, paths = Log(), [f"/rows/{number // 1000}/{number}" for number in range(8000)]
    told = {path: log.sender.listing.output(output(path, is_hashed=False), None) for path in paths[:first_unhashed]}
    log.sender.flush()
    for path in [*paths, "/out/model"]:
        log.sender.listing.output(output(path), told.get(path))

    listed, rolled_up, named = log.end()

    assert BUDGET * 0.6 < log.size <= BUDGET
    assert "/out/model" in listed
    assert (len(listed) + rolled_up, named) == (8001, rolled_up)


def test_outputs_that_are_moved_again_and_again_keep_to_it():
    log, told = Log(), [None] * 1200
    for move in range(20):
        for number in range(1200):
            told[number] = log.sender.listing.output(output(f"/{move}/{number % 8}/{number}"), told[number])

    listed, rolled_up, _ = log.end()

    assert log.size <= BUDGET
    assert len(listed) + rolled_up == 1200 and all(path.startswith("/19/") for path in listed)


def test_objects_keep_to_it_and_each_is_counted_once_however_often_it_is_read(monkeypatch):
    monkeypatch.setattr("pod_shim.recorder.network.objects._MAX_REMEMBERED", 4000)
    log = Log()
    objects = Objects(log.sender, None)
    for number in [*range(5000), *range(3000, 5000)]:
        note = {"side": "in", "uri": f"s3://b/set/{number}", "endpoint": None, "version_id": None, "size": 1}
        objects.add_note("", 1, note | {"etag": hashlib.md5(b"%d" % number).hexdigest()})
    objects.flush()

    listed, rolled_up, named = log.end()

    assert BUDGET * 0.6 < log.size <= BUDGET
    assert (len(listed) + rolled_up, named) == (5000, rolled_up)
