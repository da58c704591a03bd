import contextlib
import hashlib
import unicodedata
from urllib.parse import quote

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.model import Rollup
from tests.support.history import content, file, s3_object


def states(history, target, copy=None, *, passes):
    with contextlib.chdir(history.plugin.cwd):
        verification = open_store(history.plugin.store).verify(target, copy=copy)
    assert verification.verified == passes
    return {item["name"]: item["state"] for item in verification}


def test_a_file_passes_under_any_name_and_a_changed_one_is_named(history):
    history.add("train", [], [model := file("/data/out/model.pt", "model")])
    assert "job/train" in history.plugin("verify", history.download("renamed", "model")).stdout
    said = history.plugin("verify", history.download("model.pt", "tampered"), code=1).stdout
    assert "changed" in said and model.uri in said and model.sha256[:12] in said
    assert states(history, history.download("stranger", "?"), passes=False) == {"stranger": "unrecorded"}
    assert states(history, model.uri, "renamed", passes=True) == {"renamed": "ok"}


def test_each_file_of_a_folder_or_run_is_checked(history):
    history.add("train", [file("/data/raw", "raw")], [file(f"/data/out/{name}", name) for name in "abcd"])
    assert "--in" in history.plugin("verify", "job/train", code=1).stderr
    for name in "abcd":
        history.download(f"copy/{name}", name)
    assert set(states(history, "copy", passes=True).values()) == {"ok"}
    history.plugin("verify", "job/train", "--in", "copy")

    history.download("copy/b", "tampered")
    history.download("copy/extra", "extra")
    (history.plugin.cwd / "copy/d").unlink()
    expected = {"copy/a": "ok", "copy/b": "changed", "copy/c": "ok"}
    assert states(history, "copy", passes=False) == expected | {"copy/extra": "unrecorded", "copy/d": "missing"}
    not_here = {"pvc://data/out/d": "missing", "pvc://data/raw": "absent"}
    assert states(history, "job/train", "copy", passes=False) == expected | not_here
    history.download("copy/b", "c")
    assert states(history, "copy", passes=False)["copy/b"] == "changed"


def test_a_file_recorded_without_a_hash_passes_only_if_its_etag_proves_it(history):
    size, md5 = len(content("model")), hashlib.md5(content("model").encode()).hexdigest()
    history.add("unhashed", [], [file("/data/big", None, size=size, unhashed="over the budget")])
    assert "over the budget" in history.plugin("verify", history.download("big", "model"), code=1).stdout
    upload = history.add("upload", [], [s3_object("s3://bucket/model", md5, size=size)])
    assert states(history, history.download("model", "model"), passes=True) == {"model": "ok"}
    assert history.traced("model") == {upload}


def test_a_downloaded_file_is_matched_with_the_namesake_that_it_is(history):
    base = file("/tmp/base/config", "base", uri="file:///tmp/base/config", endpoint="pod/1/main")
    shards = [file(f"/data/out/shards/{number}", str(number)) for number in range(30)]
    history.add("tune", [], [base, file("/data/out/config", "tuned"), file("/data/out/last/config", "tuned"), *shards])
    history.download("copy/config", "tuned")
    history.download("copy/last/config", "tuned")
    said = history.plugin("verify", "job/tune", "--in", "copy", code=1).stdout.splitlines()
    assert [line.split()[:2] for line in said[:2]] == [["missing", "pvc://data/out/shards/"], ["ok", "copy/config"]]
    assert "Not verified: 30 of 32 files." in said


LAYOUTS = {
    "as it was": lambda name: name,
    "nested": lambda name: f"downloads/out/{name}",
    "flat": lambda name: name.rpartition("/")[2],
    "decomposed": lambda name: unicodedata.normalize("NFD", name),
    "percent-encoded": quote,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_passes_only_whole_however_it_is_laid_out(history, layout):
    names = ["config é.json", "shards/model-1.safetensors", "shards/model-2.safetensors"]
    others = [file("/data/out/train.log", "log"), file("/data/elsewhere/report", "report")]
    history.add("train", [], [*(file(f"/data/out/{name}", name) for name in names), *others])
    copies = [history.plugin.cwd / history.download(f"copy/{LAYOUTS[layout](name)}", name) for name in names]
    for target in (["copy"], ["pvc://data/out/", "--in", "copy"]):
        history.plugin("verify", *target)
    first, second = (path.read_text() for path in copies[1:])
    for damage in (lambda: (copies[1].write_text(second), copies[2].write_text(first)), copies[1].unlink):
        damage()
        for target in (["copy"], ["pvc://data/out/", "--in", "copy"]):
            history.plugin("verify", *target, code=1)


def test_files_behind_a_link_to_a_folder_are_read(history):
    history.add("train", [], [file("/data/out/config", "config"), file("/data/out/shards/0", "shard")])
    history.download("copy/config", "config")
    history.download("elsewhere/0", "tampered")
    (history.plugin.cwd / "copy/shards").symlink_to("../elsewhere")
    assert states(history, "copy", passes=False)["copy/shards/0"] == "changed"


def test_a_hash_passes_only_with_its_file_and_unlisted_outputs_never_do(history):
    rolled_up = [Rollup("pvc://data/out/parts", "/data/out/parts", 90_000, 10**9, None)]
    history.add("train", [], [model := file("/data/out/model.pt", "model")], output_rollups=rolled_up)
    assert "no file" in history.plugin("verify", model.sha256[:12], code=1).stderr
    history.plugin("verify", model.sha256[:12], "--in", history.download("copy/model.pt", "model"))
    assert states(history, "copy", passes=False) == {"copy/model.pt": "ok", "pvc://data/out/parts/": "unknown"}


@pytest.mark.parametrize("lost", ["model.safetensors", "checkpoint-9/model.safetensors"])
def test_a_twin_stands_for_its_upload_but_not_for_another_file_of_its_volume(history, lost):
    saved = [file(f"/data/out/{name}", "model") for name in ("model.safetensors", "checkpoint-9/model.safetensors")]
    upload = s3_object("s3://bucket/model.safetensors", "tag", sha256=saved[0].sha256)
    history.add("train", [], [*saved, upload])
    for use in saved:
        history.download(use.path.replace("/data/out", "copy"), "model")
    history.plugin("verify", "job/train", "--in", "copy")
    (history.plugin.cwd / "copy" / lost).unlink()
    assert "missing" in states(history, "job/train", "copy", passes=False).values()


@pytest.mark.parametrize(
    ("folder", "aside"),
    [("c5", "c5/backup"), ("c5", "c5/backup/out"), ("c5/a/b", "c5/a/b/backup"), ("c5/a/b", "c5"), ("c5", "c5/out")],
)
def test_a_good_file_set_aside_does_not_excuse_a_corrupt_one_in_its_place(history, folder, aside):
    history.add("train", [], [file(f"/data/out/sh-{number}.bin", str(number)) for number in (1, 2)])
    history.download(f"{aside}/sh-1.bin", "1")
    history.download(f"{folder}/sh-2.bin", "2")
    corrupt = history.download(f"{folder}/sh-1.bin", "corrupt")
    assert states(history, "job/train", "c5", passes=False)[corrupt] == "changed"


def test_a_namesake_set_aside_does_not_fail_a_good_file_in_its_place(history):
    history.add("train", [], [file("/data/out/model.pt", "model")])
    history.download("copy/old/model.pt", "earlier")
    good = history.download("copy/model.pt", "model")
    assert states(history, "job/train", "copy", passes=True) == {good: "ok"}
