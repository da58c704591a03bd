"""The recorder of a container runs in this process, on the journal of a workload that read a huge input."""

import os
import subprocess
import time

import pytest

from kubectl_lineage.shim import native_library
from pod_shim.protocol import journal
from pod_shim.protocol.frames import MAX_PLAIN, Source, unpack
from pod_shim.protocol.layout import RecorderConfig
from pod_shim.recorder import ending, loop
from pod_shim.recorder.transport.sender import Sender
from pod_shim.recorder.workers import Workers
from pod_shim.redaction import Secrets


@pytest.mark.parametrize(("is_deleted", "cause"), [(False, "--hash-timeout"), (True, "its pod was deleted")])
def test_a_setting_is_blamed_only_if_raising_it_would_help(tmp_path, monkeypatch, is_deleted, cause):
    monkeypatch.setattr(ending, "LEAST_WAIT", ending.SENDING)  # So the wait for inputs ends before any other limit.
    monkeypatch.setattr(loop, "Workers", lambda _, quota: Workers(lambda: None, quota))  # They send the test no signal.
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    path, frames = str(tmp_path / "journal"), []
    journal.create(path)
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(1 << 40)
    traced = {"LD_PRELOAD": str(native_library("probe", os.uname().machine)), "LINEAGE_JOURNAL": path}
    subprocess.run(["/bin/sh", "-c", ": <huge"], cwd=tmp_path, env=traced, stdin=subprocess.DEVNULL, check=True)
    entries = journal.Journal(path)
    entries.set(journal.TERMINATED, time.monotonic_ns() if is_deleted else 0)
    config = RecorderConfig("label", workload="batch/v1 Job train", hash_budget=1 << 50)
    sender = Sender(Source("label", "pod", "main", None, 0, "stream"), frames.extend, MAX_PLAIN, Secrets({}))

    loop.Recorder(config, entries, sender, {}, time.time_ns()).finish(0)

    [gap] = [record for frame in frames for record in unpack(frame).records if record["t"] == "gap"]
    assert gap["reason"] == "HashTimeout" and cause in gap["message"]
