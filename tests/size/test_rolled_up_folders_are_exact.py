"""The recorder's own sender with a small log budget, and what the store then answers. No pod runs."""

import hashlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.ingest.rollups import with_masked_names
from pod_shim.protocol.rollups import pack_names, unpack_names
from pod_shim.redaction import Secrets
from tests.support.capture import write_files
from tests.support.rolled_up import Runs, numbered

TOKEN = "ghp_" + "A1b2C3d4E5f6" * 3


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def test_the_order_of_reads_is_no_difference_and_a_change_is_narrowed_to_its_folder(runs):
    files = numbered()
    a, b = (runs.add(files, seed=seed) for seed in (1, 2))
    assert runs.store.load_run(a).rollups() and runs.logged < 64 << 10
    assert runs.data(a, b) == ("same", [])
    assert runs.data(a, runs.add(files, budget=1 << 30)) == ("same", [])
    changed = runs.add(files | {"set/4/image_00123.jpg": "poisoned"}, seed=3)
    verdict, names = runs.data(a, changed)
    assert verdict == "different" and all(name.startswith("pvc://data/set/4/") for name in names)


def test_files_that_fit_the_budget_after_all_are_listed(runs):
    run = runs.store.load_run(runs.add(numbered(each=120)))
    assert (len(run.tasks[0].inputs), run.rollups()) == (720, [])


def test_whether_a_run_read_a_path_has_a_definite_answer(runs):
    files = numbered()
    read = dict(random.Random(0).sample(sorted(files.items()), 2000))
    run = runs.add(read)
    for name in random.Random(1).sample(sorted(files), 40):
        assert runs.readers(name) == ({run} if name in read else set())
    assert runs.readers("set/3") == {run}


def test_a_folder_that_was_read_whole_needs_no_names_and_any_other_is_then_unknown(runs):
    names = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(3000)]
    files = {f"{folder}/{name}": name for folder in ("whole", "part") for name in names}
    write_files(runs.folder, files | {"part/unread": ""})
    run = runs.add(files)

    rollups = {rollup.uri: (rollup.is_whole, rollup.is_named) for rollup in runs.store.load_run(run).rollups()}
    assert rollups == {"pvc://data/whole": (True, False), "pvc://data/part": (False, False)}
    assert all(runs.readers(f"whole/{name}") == {run} for name in names[::300])
    assert runs.readers("part/unread") == "unknown"


def test_more_folders_than_sums_still_compare_as_the_same(runs):
    files = {f"set/{number % 7}/{number}/clip.wav": str(number) for number in range(4000)}
    a, b = (runs.add(files, seed=seed) for seed in (1, 2))
    assert any(rollup.is_tree for rollup in runs.store.load_run(a).rollups())
    assert runs.data(a, b) == ("same", [])
    assert runs.data(a, runs.add(files | {"set/3/3/clip.wav": "other"}))[0] == "different"


def test_ranks_that_divide_the_files_otherwise_read_the_same_data(runs):
    def halves(seed):
        files = random.Random(seed).sample(sorted(numbered().items()), 3000)
        return dict(files[:1500]), dict(files[1500:])

    assert runs.data(runs.add(*halves(1)), runs.add(*halves(2))) == ("same", [])
    overlapping = runs.add(halves(3)[0], numbered())
    assert runs.data(runs.add(*halves(1)), overlapping)[0] == "unknown"


def test_rolled_up_outputs_lead_to_their_readers_and_back(runs):
    files = numbered(each=1600)
    outdated = runs.add({"raw.tar": "old"}, writes=files)
    write_files(runs.folder, files)
    prepare = runs.add({"raw.tar": "newest"}, writes=files)
    train = runs.add(files, writes={"model.pt": "weights " * 20}, seed=1)
    sampler = runs.add({"set/5/image_00499.jpg": "set/5/image_00499.jpg"})
    runs.add({"set/other.jpg": "other"})

    assert runs.store.load_run(prepare).complete
    assert runs.answers.trace("pvc://data/model.pt").run_ids == [train, prepare]
    assert runs.answers.trace(sampler).run_ids == [sampler, prepare]
    assert runs.answers.trace("pvc://data/set/5/image_00498.jpg").run_ids == [prepare]
    assert set(runs.answers.trace(prepare, down=True).run_ids) == {prepare, train, sampler}
    assert runs.answers.trace(outdated, down=True).run_ids == [outdated]
    assert "rolled up" in str(runs.answers.trace(train)) and "rolled up" in str(runs.answers.trace(prepare, down=True))
    assert runs.answers.compare(outdated, prepare).summary["outputs"] == "same"


def test_files_that_were_overwritten_by_name_lead_to_their_last_writer_only(runs):
    files = numbered(2, 5000)
    write_files(runs.folder, files | {"set/0/README": "", "set/1/README": ""})
    outdated, last = (runs.add({"raw": age}, writes=files) for age in ("old", "new"))
    train = runs.add(files, seed=1)
    assert runs.store.load_run(last).tasks[0].output_rollups
    assert runs.answers.trace(train).run_ids == [train, last]
    assert runs.answers.trace(outdated, down=True).run_ids == [outdated]


def test_what_may_be_among_unnamed_outputs_is_not_called_raw_data(runs):
    files = {f"set/{hashlib.sha256(b'%d' % number).hexdigest()}": str(number) for number in range(4000)}
    writer, name = runs.add({}, writes=files), list(files)[-1]
    reader, other = runs.add({name: files[name]}), runs.add({"elsewhere/file": "other"})
    for target in (f"pvc://data/{name}", reader):
        trace = runs.answers.trace(target)
        assert trace.to_dict()["rollups"] == [{"run": writer, "uri": "pvc://data/set"}]
        assert "may have made" in str(trace) and "raw data" not in str(trace)
    assert runs.answers.trace(other).to_dict()["complete"]


@pytest.mark.parametrize("budget", [64 << 10, 256 << 10])
def test_a_hash_that_a_rank_takes_late_reaches_its_rollup(runs, budget):
    def hash_own_share(inputs, *_):
        inputs._release_at = 0
        inputs.tend(urgent=False, is_end=False)

    files, sizes = numbered(1, 6000), {"size": 1 << 20, "budget": budget}
    shared = runs.add(files, files, hash_budget=7 << 30, after_read=hash_own_share, **sizes)
    assert runs.store.load_run(shared).complete
    assert runs.data(shared, runs.add(files, **sizes)) == ("same", [])
    short = runs.add(files, files, hash_budget=4 << 30, after_read=hash_own_share, **sizes)
    assert {gap.reason for gap in runs.store.load_run(short).gaps} == {"HashBudgetExhausted"}


def test_ranks_without_hashes_are_not_said_to_differ_from_one_task(runs):
    files, limits = sorted(numbered(1, 3000).items()), {"hash_budget": 1, "budget": 8 << 10}
    halves = runs.add(dict(files[:1500]), dict(files[1500:]), **limits)
    assert runs.data(halves, runs.add(dict(files), **limits))[0] == "unknown"


def test_an_input_that_was_only_opened_leaves_its_rollup(runs):
    files = numbered(1, 3000)
    run = runs.add(files, after_read=lambda inputs, path, at: path.endswith(b"7.jpg") and inputs.withdraw("", path, at))
    assert runs.data(run, runs.add({name: name for name in files if not name.endswith("7.jpg")})) == ("same", [])
    assert not any(runs.readers(name) for name in sorted(files)[7::300])


@pytest.mark.parametrize("name, content", [("x.lock", ""), (f"{TOKEN}.jpg", "image")])
def test_a_file_that_is_listed_otherwise_than_it_is_named_makes_no_difference(runs, name, content):
    files = numbered(1, 3000) | {f"set/0/{name}": content}
    assert runs.data(runs.add(files), runs.add(files, budget=1 << 30))[0] != "different"


def test_the_client_masks_rolled_up_names_and_refuses_more_than_a_recorder_sends():
    for names in ([f"{TOKEN}.jpg", "a.jpg"], [f"{TOKEN}_{number}.jpg" for number in range(9)]):
        masked = unpack_names(with_masked_names(pack_names(sorted(names)), Secrets({})))
        assert len(masked) == len(names) and TOKEN not in "".join(masked)
    forged = {"prefix": "a" * 16_000, "suffix": "", "width": 1, "steps": [1] * 20_000, "rests": []}
    assert unpack_names(with_masked_names(forged, Secrets({}))) == []


@given(st.lists(st.text("01a._é", min_size=1, max_size=4) | st.integers(0, 10**20).map("x{}.y".format), min_size=1))
def test_packed_names_unpack_to_themselves(names):
    assert sorted(unpack_names(pack_names(sorted(names)))) == sorted(names)
