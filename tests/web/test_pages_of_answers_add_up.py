"""What the UI asks for, without a browser."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_lineage import open_store
from kubectl_lineage.answers.browse import files
from kubectl_lineage.answers.browse.launches import plain_options
from kubectl_lineage.answers.browse.tree import Tree
from kubectl_lineage.answers.graph import drawing, steps
from kubectl_lineage.answers.graph.drawing import newest
from kubectl_lineage.api.browsing import Browser
from kubectl_lineage.store.browsing import Names
from kubectl_lineage.views.browse.graph import graph_data
from release import front_end
from tests.redaction import test_older_records_pass_the_rule as older
from tests.support.history import History, content, file
from tests.support.leaks import found_in
from tests.support.rolled_up import Runs, numbered
from tests.web.scenario import shard


@pytest.fixture
def store(site):
    return open_store(site.plugin.store)


@pytest.mark.parametrize(
    "search, names",
    [
        ("lr=0.001 batch-size!=64", ["train-14", "train-12"]),
        ("--lr=3e-4 loss<0.24", ["train-09"]),
        ("RECALLED", ["train-25"]),
        ("tag.release=v3 train-", ["train-13"]),
        ('status=failed "train.py --lr"', ["train-27"]),
        ("nothing=1", []),
    ],
)
def test_runs_are_found_by_words_and_conditions(store, search, names):
    assert [row["name"] for row in Browser(store).runs(search)["rows"]] == [f"job/{name}" for name in names]


@pytest.mark.parametrize(
    "command, options",
    [
        (["torchrun", "--nproc-per-node", "8", "train.py", "--fp16"], {"nproc-per-node": "8", "fp16": "true"}),
        (["sh", "-c", "cd src && python -u train.py optim.lr=0.1 --seed 3"], {"optim.lr": "0.1", "seed": "3"}),
        (["bash", "-c", "rates=(1 2); python train.py --rate $rate --seed 3"], {"seed": "3"}),
        (["python", "train.py", "--betas", "(0.9,0.95)", "--keep=json$"], {"betas": "(0.9,0.95)", "keep": "json$"}),
        ([], {}),
    ],
)
def test_arguments_become_columns_however_a_program_is_started(command, options):
    assert plain_options(command) == options


@settings(max_examples=30, derandomize=True)
@given(st.text('lr=<>!-". 1e\\n\udcff%_', max_size=12))
def test_any_filter_only_narrows_the_table(site, search):
    browser = Browser(open_store(site.plugin.store))
    assert [row["name"] for row in browser.runs(f"train-07 {search}")["rows"]] in ([], ["job/train-07"])
    assert browser.runs("train-07 lr=0.0001")["total"] == 1


def test_an_old_version_is_found_among_more_than_are_listed(site, store, monkeypatch):
    latest, older = Browser(store).file("pvc://data/report.html")["versions"]
    monkeypatch.setattr(files, "MOST_VERSIONS", 1)
    story = Browser(store).file(latest["uri"])
    assert (story["versions"], story["versionCount"]) == ([latest], 2)
    assert Browser(store).file(older["uri"], older["version"])["makers"][0]["id"] == site.ids["evaluate-first"]


def test_names_with_any_bytes_are_listed_as_they_are(lineage):
    names = ['/data/a"\\', "/data/b\0c", "/data/\udcff\n", "/data/\U0001f600"]
    run = History(lineage).add("odd", [file(name, str(number)) for number, name in enumerate(names)])
    entries = Browser(open_store(lineage.store)).folder(run, "inputs", folder="pvc://data/")["entries"]
    assert [entry["path"] for entry in entries] == names
    assert Browser(open_store(lineage.store)).folder(run, "inputs", search="\udcff")["files"] == 1


def test_a_search_pages_through_every_match_and_takes_no_wildcard(store):
    pages = [Browser(store).search("CLEAN shard-2", page) for page in range(4)]
    assert [item["uri"] for page in pages for item in page["items"]] == [shard(it).uri for it in range(200, 300)]
    assert [page["hasMore"] for page in pages] == [True, True, True, False]
    assert not Browser(store).search("shard_250")["items"] and len(Browser(store).search("%")["items"]) == 1


def test_a_search_ignores_case_in_any_alphabet(lineage):
    History(lineage).add("prepare", [], [file("/data/Данные[1]/Étude.csv", "one"), file("/data/данные 1", "two")])
    browser = Browser(open_store(lineage.store))
    assert [len(browser.search(it)["items"]) for it in ("ДАННЫЕ", "данные[1] étude", "é*", "\udcff")] == [2, 1, 0, 0]


def test_a_files_readers_and_models_are_those_of_trace(store):
    uri, browser = "pvc://data/tokenizer.json", Browser(store)
    readers = [run["id"] for page in (0, 1) for run in browser.file(uri, page=page)["readers"]]
    assert sorted(readers) == sorted(store.trace(uri, down=True, depth=1).run_ids)
    assert [it["uri"] for it in browser.models(uri)["items"]] == store.trace(uri, down=True, only="model").uris()


def test_a_page_that_cannot_name_every_file_counts_the_rest(store):
    with store.question() as question:
        nodes = graph_data(newest(question, 100), "", names=100)["nodes"]
    (folder,) = (node for node in nodes if node.get("uri") == "pvc://data/clean/")
    assert folder["count"] == 300 and 8 <= len(folder["files"]) < 100


def test_a_secret_in_the_targets_name_is_not_in_the_page(site):
    secret = "ghp_" + "a1B2c3" * 6
    (site.plugin.cwd / f"{secret}.pt").write_text(content("merged"))
    page = site.plugin("graph", f"{secret}.pt", "-o", "html").stdout
    assert "job/merge" in page and secret not in page


def test_a_run_of_very_many_inputs_is_drawn_from_its_folders(site, store, monkeypatch):
    def boxes():
        graph = Browser(store).graph("job/train-03", steps=[(False, site.ids["train-03"])])
        drawn = [node for node in graph["nodes"] if node.get("role") not in (None, "model")]
        inputs = {edge["from"] for edge in graph["edges"] if edge["to"] == site.ids["train-03"]}
        return sorted((node["uri"], node["detail"]) for node in drawn if node["id"] in inputs)

    listed = boxes()
    monkeypatch.setattr(steps, "MOST_LISTED", 0)
    monkeypatch.setattr(drawing, "FEWEST_FOLDED", 0)
    assert boxes() == listed and len(listed) == 4
    at_first = Browser(store).graph("job/train-03")
    assert [step["down"] for step in at_first["putOff"]] == [False, True]
    assert sum(node.get("count", 0) for node in at_first["nodes"]) == 13


def test_files_of_a_rollup_are_counted_once_listed_and_found(tmp_path):
    runs = Runs(tmp_path)
    run, browser = runs.add(numbered()), Browser(runs.answers)
    assert runs.store.load_run(run).rollups() and browser.folder(run, "inputs")["files"] == 3000
    whole, some = (browser.folder(run, "inputs", search=search) for search in ("", "image_0049"))
    assert (whole["size"], whole["unsized"]) == (300_000, 0) and some["unsized"]
    assert some["size"] == 100 * (some["files"] - some["unsized"])
    (found,) = browser.search("set/4/image_00499")["items"]
    assert found["uri"] in [
        it["uri"] for it in browser.folder(run, "inputs", None, "", "pvc://data/set/4/", 400)["entries"]
    ]
    assert [reader["id"] for reader in browser.file(found["uri"])["readers"]] == [run]


def test_the_secrets_of_an_older_store_are_neither_shown_nor_found(tmp_path):
    (tmp_path / "store.db").write_bytes(older.STORE)
    browser = Browser(open_store(tmp_path))
    answers = [browser.runs(), browser.search("/")]
    answers += [browser.runs(columns=answers[0]["offered"]), browser.compare(*older.RUNS[:2])]
    answers += [browser.file(it["uri"], it.get("version")) for it in answers[1]["items"] if "version" in it]
    for run in older.RUNS:
        answers += [browser.run(run), browser.graph(run), browser.folder(run, "outputs", folder="file:///tmp/")]
    assert found_in(json.dumps(answers), older.SECRETS) == set()
    assert not any(browser.search(it)["items"] or browser.runs(it)["rows"] for it in ("Old0", "correcthorse"))


@settings(max_examples=60)
@given(
    st.sets(st.tuples(st.sampled_from(["s3://a/", "s3://a.b/", "file:///"]), st.text("a0/.é", max_size=6)).map("".join))
)
def test_opening_every_folder_shows_each_file_once(site, uris):
    tree = Tree(Names(list(uris), [1] * len(uris), [-1] * len(uris)), [])

    def files_in(question, folder):
        total = tree.page(question, [], folder, 0, 0).total
        for entry in (it for at in range(0, total, 2) for it in tree.page(question, [], folder, at, 2).entries):
            below = list(files_in(question, entry.line.uri)) if entry.is_folder else [entry.line.uri]
            assert entry.line.files == entry.line.size == len(below)
            yield from below

    with open_store(site.plugin.store).question() as question:
        assert sorted(files_in(question, "")) == sorted(uris)


def test_a_library_is_fetched_by_npm_and_taken_only_with_its_checksum(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(front_end, "CACHE", tmp_path / "cache")
    locked = front_end.checksum(b"library")
    with pytest.raises(SystemExit, match="Install npm"):
        front_end.tarball("@scope/lib", "1.0", locked)
    npm = tmp_path / "npm"  # A stand-in. Every build from a fresh checkout runs the real one.
    npm.write_text('#!/bin/sh\nfor folder; do :; done\nprintf library >"$folder/scope-lib-1.0.tgz"\n')
    npm.chmod(0o755)
    with pytest.raises(SystemExit, match="checksum"):
        front_end.tarball("@scope/lib", "1.0", front_end.checksum(b"another"))
    for _ in ("fetched", "cached"):
        assert front_end.tarball("@scope/lib", "1.0", locked) == b"library"
        npm.unlink(missing_ok=True)
    assert "://" not in front_end.LOCK.read_text() + Path(front_end.__file__).read_text()
