"""release-0.1.0/ has what that release wrote on a real cluster, and in answers.json.xz what it said of each run.

`prepare` had a pod replaced, `train` a container restarted, and `broken` failed with its inputs rolled up. Those three
were remapped. `train` and `evaluate` used S3, and `evaluate` wrote bundles. Frames are sealed to a key of zeros.
"""

import base64
import gzip
import io
import json
import lzma
from pathlib import Path

import pytest
from nacl.public import PrivateKey

from kubectl_lineage import open_store
from kubectl_lineage.ingest.archive import read_archives, write_archives
from kubectl_lineage.ingest.objects import UNHASHED
from kubectl_lineage.store import Store
from tests.support.syncing import sync_with

RELEASED = Path(__file__).with_name("release-0.1.0")
ANSWERS = json.loads(lzma.decompress((RELEASED / "answers.json.xz").read_bytes()))
STORE = "store.db.gz"
PUBLIC_KEY = base64.b64encode(bytes(PrivateKey(bytes(32)).public_key)).decode()
CHANGED = {
    PUBLIC_KEY: "***",  # In the command. Today's rule on secrets cannot tell it from one.
    "it was transferred through the S3 API, not to or from a recorded file": UNHASHED,
}


def lost(then, now, is_trace, where=""):
    """Where today's answer differs from the earlier one. Fields may have been added, and a trace has no set order."""
    if isinstance(then, dict) and isinstance(now, dict):
        # Of a version that two attempts wrote, a trace lists either's times.
        keys = then.keys() - ({"used", "modified"} if is_trace else set())
        return [it for key in keys for it in lost(then[key], now.get(key, "absent"), is_trace, f"{where}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        if is_trace:
            then, now = sorted(then, key=identity), sorted(now, key=identity)
        return [it for pair in zip(then, now, strict=True) for it in lost(*pair, is_trace, f"{where}[]")]
    is_same = then == now or (isinstance(then, str) and CHANGED.get(then, then) == now)
    return [] if is_same else [f"{where}: {then!r:.200} became {now!r:.200}"]


def identity(item):
    keys = "id", "uri", "sha256", "fromTask", "toTask", "reason", "task"
    return str([item.get(key) for key in keys] if isinstance(item, dict) else item)


def assert_is_as_it_was(folder, source):
    store = open_store(folder)
    assert {run["id"] for run in store.runs()} == ANSWERS[source].keys()
    for run_id, then in ANSWERS[source].items():
        assert lost(then["show"], store.show(run_id).to_dict(), is_trace=False) == []
        assert lost(then["trace"], store.trace(run_id).to_dict(), is_trace=True) == []
        assert lost(then["trace --down"], store.trace(run_id, down=True).to_dict(), is_trace=True) == []


@pytest.mark.parametrize("source", sorted(ANSWERS.keys() - {STORE}))
def test_every_field_and_every_trace_of_its_files_is_as_it_was(lineage, source):
    (lineage.cwd / "key").write_bytes(base64.b64encode(bytes(32)))
    lineage("ingest", RELEASED / source, "--key-file=key")
    assert_is_as_it_was(lineage.store, source)


def test_its_store_is_as_it_was_also_after_a_sync_or_an_archive(tmp_path):
    (tmp_path / "store.db").write_bytes(gzip.decompress((RELEASED / STORE).read_bytes()))
    store, synced, given = Store.open(tmp_path), Store.open(tmp_path / "synced"), Store.open(tmp_path / "given")
    sync_with(store, tmp_path / "remote")
    sync_with(synced, tmp_path / "remote")
    write_archives(store, list(ANSWERS[STORE]), archive := io.BytesIO())
    list(read_archives(given, io.BytesIO(archive.getvalue()), "archive", ()))
    for each in (store, synced, given):
        assert_is_as_it_was(each.folder, STORE)
