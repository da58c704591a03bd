import json
import random
from dataclasses import replace

import pytest

from kubectl_lineage import LineageError, open_store
from kubectl_lineage.answers.local_files import this_machine
from kubectl_lineage.answers.tags.inheritance import tagging
from kubectl_lineage.model.events import Event
from tests.answers.test_the_walk_agrees_with_a_naive_one import PLACES, simulate, store
from tests.support import records
from tests.support.history import content, file, s3_object
from tests.support.rolled_up import Runs, numbered

SHARD, OTHER = file("/data/raw/a.tar", "a"), file("/data/raw/b.tar", "b")
CLEAN, MODEL = file("/data/clean.csv", "clean"), file("/data/one/model.pt", "one")


@pytest.fixture
def runs(history):
    return {
        "prepare": history.add("prepare", [SHARD], [CLEAN]),
        "train": history.add("train", [CLEAN], [MODEL]),
        "apart": history.add("apart", [OTHER], [file("/data/two/model.pt", "two")]),
    }


def held(tags):
    return [(tag["key"], tag["value"], tag["inherited"], tag["source"]) for tag in tags]


def test_a_recall_is_two_commands_and_can_be_taken_back(history, answers, runs):
    lineage = history.plugin
    said = lineage("tag", "pvc://data/raw/a.tar", "recalled", "-m", "personal data").stdout
    assert said.startswith("pvc://data/raw/a.tar sha256:") and said.endswith(" tagged: recalled\n")
    later = history.add("tune", [replace(MODEL, uri="pvc://data/copy.pt")], [file("/data/three/model.pt", "three")])
    listed = lineage("trace", "--down", "tag:recalled", "--only", "model", "-o", "name").stdout
    assert listed.split() == ["pvc://data/one/model.pt", "pvc://data/three/model.pt"]
    filtered = lineage.json("runs", "--tag", "recalled")
    assert filtered == answers.runs(tag="recalled").to_dict()
    assert [run["id"] for run in filtered["items"]] == [later, runs["train"], runs["prepare"]]
    (tag,) = filtered["items"][0]["tags"]
    assert tag["inherited"] and tag["reason"] == "personal data" and tag["user"] and tag["time"]
    assert "recalled  inherited from pvc://data/raw/a.tar" in str(answers.trace(history.download("m.pt", "three")))
    assert "recalled  inherited from" in str(answers.show("job/train"))
    assert lineage.json("tag") == answers.tags().to_dict()
    with pytest.raises(LineageError, match="of its own") as refusal:
        answers.tag("m.pt", remove="recalled")
    assert "pvc://data/raw/a.tar" in refusal.value.hint
    assert "untagged: recalled" in lineage("tag", history.download("renamed.tar", "a"), "recalled-").stdout
    assert not answers.runs(tag="recalled") and not answers.tags()


def test_a_recall_names_what_may_be_a_model(history, answers, runs):
    history.add("forest", [CLEAN], [file("/data/forest.sav", "forest")])
    history.add("score", [MODEL], [file("/data/predictions.csv", "predictions")])
    answers.tag(SHARD.uri, "recalled")
    _, doubt = answers.trace("tag:recalled", down=True, only="model").warnings()
    assert "pvc://data/forest.sav, written by job/forest" in doubt


def test_an_inherited_tag_names_its_source_and_is_never_the_files_own(history, answers, runs):
    answers.tag("pvc://data/raw/", "licence=cc-by-nc")
    answers.tag("job/prepare", "reviewed")
    answers.tag(history.download("model.pt", "one"), "release=v2")
    assert "(it was release=v2)" in str(answers.tag("model.pt", "release=v3"))
    assert answers.tag("model.pt", "release=v3").rows()[0]["change"] == "unchanged"
    inherited = [("licence", "cc-by-nc", True, "pvc://data/raw/"), ("reviewed", None, True, f"run/{runs['prepare']}")]
    of_model = [("release", "v3", False, "pvc://data/one/model.pt"), *inherited]
    assert held(answers.tags("model.pt")) == held(answers.trace("model.pt").to_dict()["tags"]) == of_model
    shown = answers.show("job/train").to_dict()
    assert held(shown["tags"]) == inherited and held(shown["tasks"][0]["outputs"][0]["tags"]) == of_model
    assert answers.trace("tag:release=v3").run_ids == [runs["train"], runs["prepare"]]
    assert answers.trace("release=v3").run_ids == [runs["train"], runs["prepare"]]
    assert held(answers.trace("model.pt", exclude="*.csv").to_dict()["tags"]) == of_model
    assert answers.runs(tag=["licence=CC-BY-NC", "reviewed"]).ids == [runs["train"], runs["prepare"]]
    assert not answers.runs(tag="licence=mit")


def test_a_prefix_covers_later_files_and_content_covers_one_version(history, answers, runs):
    with pytest.warns(UserWarning, match="no record lists"):
        answers.tag("s3://bought/", "licence=closed")
    answers.tag("pvc://data/raw/", "licence=open")
    answers.tag("pvc://data/raw/b.tar", "recalled")
    buyer = history.add("buyer", [s3_object("s3://bought/x.csv", "e1")])
    history.add("neighbour", [s3_object("s3://bought-too/x.csv", "e2")])
    fixed = history.add("fixed", [file("/data/raw/b.tar", "b again", modified=records.moment(5))])
    elsewhere = records.DATA.endpoint._replace(part="team-b")
    history.add("other-claim", [file("/data/raw/c.tar", "c", endpoint=elsewhere)], run={"namespace": "team-b"})
    assert answers.runs(tag="licence=closed").ids == [buyer]
    assert answers.runs(tag="licence=open").ids == [fixed, runs["apart"], runs["train"], runs["prepare"]]
    assert answers.runs(tag="recalled").ids == [runs["apart"]]
    answers.tag("s3://bought/x.csv", "recalled")
    answers.tag("job/train", "recalled")
    assert set(answers.trace("tag:recalled", down=True).run_ids) == {buyer, runs["apart"], runs["train"]}
    assert "job/train" in str(answers.trace("tag:recalled", down=True))
    assert [event.namespaces for event in history.store.events.history("tag")] == [[], *[["default"]] * 4]


def test_a_local_data_set_may_grow_but_a_model_that_is_trained_again_loses_its_tags(history, answers):
    def local(name, word):
        uri = f"file://{(history.plugin.cwd / history.download(name, word)).resolve()}"
        return file(uri.removeprefix("file://"), word, uri=uri, endpoint=this_machine())

    history.add("train", [local("set/a.csv", "a")], [local("out/model.pt", "first")])
    answers.tag("set", "licence=closed"), answers.tag("out", "release=v1")
    history.add("train", [local("set/b.csv", "b")], [local("out/model.pt", "second")])
    assert [tag["key"] for tag in answers.tags("out")] == ["licence"]
    assert [(tag["key"], tag["inherited"]) for tag in answers.tags(history.download("x", "b"))] == [("licence", False)]
    answers.tag("out", remove="release"), answers.tag("set/", remove="licence")
    assert not answers.tags()


def test_a_file_that_is_only_in_a_rollup_can_be_recalled(tmp_path):
    runs = Runs(tmp_path)
    reader = runs.add(numbered(), writes={"model.pt": "weights"})
    runs.add({"other.csv": "other"})
    runs.answers.tag("pvc://data/set/3/image_00007.jpg", "recalled")
    assert runs.answers.show(reader).to_dict()["tasks"][0]["rollups"]
    assert runs.answers.runs(tag="recalled").ids == runs.answers.trace("tag:recalled", down=True).run_ids == [reader]


def test_tags_and_their_removal_reach_a_teammate(history, answers, runs, tmp_path):
    theirs = {"env": {"KUBECTL_LINEAGE_STORE": str(tmp_path / "theirs")}}
    (remote := tmp_path / "remote").mkdir()
    history.plugin("sync", remote)
    answers.tag("pvc://data/raw/a.tar", "recalled")
    history.plugin("sync", remote, **theirs)
    assert len(open_store(tmp_path / "theirs").runs(tag="recalled")) == 2
    history.plugin("tag", "tag:recalled", "recalled-", **theirs)
    history.plugin("sync")
    assert not answers.tags()


def test_no_secret_is_kept_and_any_text_stays_text(history, answers, runs):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    with pytest.warns(UserWarning, match="masked"):
        answers.tag("job/train", f"note={token}", "password=hunter22", reason=f"see https://me:{token}@host/x")
    stored = "".join(event.text for event in history.store.events.history("tag"))
    assert token not in stored and "hunter22" not in stored
    odd = ["", "\x1b[2J", "a\nb", "\ud800", "\udcff", "(", "*", "hf://", "\0", "pvc://data/", "cluster", "f" * 64]
    names = ["key", "value", "name", "run", "place", "reason", "endpoint.kind", "endpoint.name", "endpoint.part"]
    rng = random.Random(0)
    for number in range(150):
        details = {name: rng.choice(odd) for name in rng.sample(names, 6)} | {"key": rng.choice(["odd", *odd])}
        event = Event("tag", str(number), [], details, rng.sample(odd, 2), rng.choice(odd))
        history.store.events.insert(event, is_own=False)
    answers.tag("job/train", "odd")
    results = answers.tags(), answers.show(), answers.runs(tag="odd"), answers.trace("tag:odd", down=True)
    for result in results:
        assert json.dumps(result.to_dict()) and "\x1b" not in str(result)
    for mistake in (["a b"], ["=x"], ["a=1", "A=2"], ["x" * 300]):
        with pytest.raises(LineageError):
            answers.tag("job/train", *mistake)


@pytest.mark.parametrize("seed", range(8))
def test_walking_up_from_one_run_finds_the_tags_that_walking_down_from_the_tags_does(tmp_path, seed, recwarn):
    rng = random.Random(seed)
    events = simulate(rng)
    names, answers = store(events, tmp_path), open_store(tmp_path)
    answers.tag(f"pvc://data/{rng.choice(PLACES)}*", "place")
    answers.tag(records.digest(content(rng.choice(events).content)), "content")
    answers.tag(rng.choice(list(names)), "run")
    with answers.question() as question:
        whole = tagging(question)
        assert any(map(whole.of_run, names))
        for run in names:
            own = tagging(question, [run])
            assert own.of_run(run) == whole.of_run(run)
            for use in (use for batch in question.index.batches(run) for use in batch.whole().uses()):
                assert own.of_file(use.file, run) == whole.of_file(use.file, run)


def test_a_tag_goes_by_the_name_that_the_record_has(history, answers):
    rows = s3_object("http://files:8000/rows.csv?part=1", "tag", endpoint=None)
    train = history.add("train", [rows], [file("/data/out/model.pt", "model")])
    answers.tag("http://files:8000/rows.csv?token=hunter22&part=1", "recalled")
    assert answers.runs(tag="recalled").ids == [train]
    history.download("copy/model.pt", "model")
    assert answers.tag("copy", "release").rows()[0]["source"] == "pvc://data/out/"
    assert answers.tag("copy", remove="release").rows()[0]["change"] == "untagged"
