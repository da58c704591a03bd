import hashlib
import random
import subprocess
from dataclasses import replace

import pytest

from kubectl_lineage import LineageError, open_store
from kubectl_lineage.model import Checkout, Connection, Endpoint, Gap, Origin, Rollup
from tests.answers.test_the_walk_agrees_with_a_naive_one import PLACES, simulate, store
from tests.support import records
from tests.support.history import content, file, pod, s3_object
from tests.support.plugin import ROOT
from tests.support.records import moment
from tests.support.rolled_up import Runs, numbered

RAW, TEST = file("/data/raw/a.csv", "raw"), file("/data/test/held.csv", "held")
CLEAN, MODEL = file("/data/clean.csv", "clean"), file("/data/model.pt", "model")
AT = MODEL.uri


def faults(check):
    """Each violation's rule, and its gap if it has one."""
    return sorted({":".join(filter(None, (it["rule"], it["gap"]))) for it in check})


def path(violation):
    return [step.get("workload") or step["uri"] for step in violation["path"]]


@pytest.fixture
def pipeline(history):
    history.add("prepare", [RAW, TEST], [CLEAN])
    history.add("train", [CLEAN], [MODEL])
    return history.download("model.pt", "model")


def test_the_command_exits_by_the_result_and_shows_the_path(history, answers, pipeline):
    assert "Passed: model.pt (2 runs" in history.plugin("check", pipeline, "--not-read", TEST.uri).stdout
    printed = history.plugin.json("check", pipeline, "--not-from", "pvc://data/test/", code=1)
    check = answers.check(pipeline, not_from="pvc://data/test/")
    assert printed == check.to_dict() and not check and not printed["passed"]
    assert path(printed["violations"][0]) == [AT, "job/train", CLEAN.uri, "job/prepare", TEST.uri]
    assert f"which read {TEST.uri}" in str(check)


def test_only_bytes_that_a_successful_run_made_pass(history, answers, pipeline):
    assert answers.check(pipeline) and answers.check(AT) and answers.check("job/train")
    history.add("upload", [MODEL], [replace(MODEL, uri="pvc://data/release/model.pt")])
    history.add("copy", [RAW], [replace(RAW, uri="pvc://data/copied.csv")])
    history.add("unhashed", [RAW], [file("/data/big.pt", None, modified=moment(5))])
    assert answers.check("pvc://data/release/") and answers.check("pvc://data/big.pt")
    history.download("folder/model.pt", "model"), history.download("folder/extra.bin", "extra")
    (history.plugin.cwd / "empty").mkdir()
    unmade = [
        history.download("changed.pt", "other"),
        RAW.uri,
        "pvc://data/copied.csv",
        "s3://no/such",
        "folder",
        "empty",
    ]
    assert [faults(answers.check(target)) for target in unmade] == [["made"]] * len(unmade)
    history.add("crash", [RAW], [half := file("/data/half.csv", "half")], run={"status": "Failed"})
    history.add("next", [half], [file("/data/next.pt", "next")])
    assert path(answers.check("pvc://data/next.pt").rows()[0])[-1] == "job/crash"
    history.add("going", [RAW], [file("/data/going.pt", "going")], run={"status": "Running"})
    assert faults(answers.check("pvc://data/going.pt")) == ["succeeded"]
    history.add("sweep", tasks=[pod("bad", [RAW], [file("/data/t.pt", "t")], exit_code=1), pod("good", group=1)])
    assert faults(answers.check("pvc://data/t.pt")) == ["made:TaskFailed"]


def test_a_resumed_crash_can_be_accepted_but_not_a_crashed_runs_own_model(history, answers):
    history.add("crash", [RAW], [half := file("/data/half.pt", "half")], run={"status": "Failed"})
    history.add("resume", [half], [MODEL])
    history.add("copy", [half, CLEAN], [replace(half, uri="pvc://data/copy/a.pt"), file("/data/copy/b.pt", "b")])
    assert faults(answers.check(AT)) == ["succeeded:EarlierRunFailed"]
    assert answers.check(AT, accept_gap="EarlierRunFailed")
    for target in (half.uri, "job/crash", "pvc://data/copy/"):
        assert faults(answers.check(target, accept_gap="EarlierRunFailed")) == ["succeeded"]


def test_deleting_an_ancestor_clears_no_model_and_keeps_only_what_others_read(history, answers, pipeline):
    uploaded, fetched = s3_object("s3://clean/a", "etag"), file("/data/base.pt", "base", fetched=True)
    upload = history.add("upload", [TEST], [uploaded, unread := file("/data/unread", "unread"), fetched])
    tune = history.add("tune", [uploaded, replace(fetched, fetched=False)])
    history.store.delete_runs([upload, answers.show("job/prepare").to_dict()["id"]])
    assert faults(answers.check(pipeline, not_from=RAW.uri)) == ["complete:AncestorDeleted"]
    assert [(it["uri"], it["files"]) for it in answers.check(tune)] == [(uploaded.uri, 1)]
    trace = answers.trace(pipeline)
    assert not trace.complete and [gap["reason"] for gap in trace.to_dict()["gaps"]] == ["AncestorDeleted"]
    assert not answers.trace(CLEAN.uri).complete
    with pytest.raises(LineageError, match="which was deleted"):
        answers.reproduce(CLEAN.uri)
    assert not history.store.orphans.maker_of(unread)
    history.store.delete_runs([run.id for run in history.store.catalog.all()])
    assert not history.store.orphans


def test_what_unrelated_models_share_passes_no_tag_on_and_a_card_needs_no_maker(history, answers):
    for version in ("v1", "v2"):
        names = {"model.pt": version, "config.json": "alike", "requirements.txt": "packages"}
        history.add(version, [RAW], [file(f"/data/{version}/{name}", word) for name, word in names.items()])
        for name, word in (names | {"README.md": "card"}).items():
            history.download(f"{version}/{name}", word)
    answers.tag("pvc://data/v1/", "recalled"), answers.tag("v1", "release=v1")
    assert faults(answers.check("v1", not_tagged="recalled")) == ["not-tagged"]
    assert answers.check("v2", not_tagged=["recalled", "release"]) and not answers.tags("v2").rows()
    assert answers.check("tag:release")
    answers.tag("v1/config.json", "license=mit")
    assert not answers.check("v2", not_tagged="license")
    assert "license:" not in answers.export("v2", format="model-card")
    answers.tag("pvc://data/v2/", "license=gpl")
    assert 'license: "gpl"' in answers.export("v2", format="model-card")


@pytest.mark.parametrize(
    ("gap", "output", "passes"),
    [
        (Gap("HashBudgetExhausted", "some inputs have no hash: raise --hash-budget"), "model", True),
        (Gap("HashTimeout", "some files have no hash, as time ran out"), "model", True),
        (Gap("HashTimeout", "some files have no hash, as time ran out"), None, False),
        (Gap("HashTimeout", "some files are not listed, as time ran out"), "model", False),
        (Gap("NetworkNotRecorded", "2.0 MiB came from db:5432 and 0 B went there"), "model", False),
    ],
)
def test_a_gap_fails_unless_it_only_left_inputs_unhashed_or_is_accepted(history, answers, gap, output, passes):
    history.add("train", [file("/data/raw/a.csv", None)], [file("/data/model.pt", output)], run={"gaps": [gap]})
    assert faults(answers.check(AT)) == ([] if passes else [f"complete:{gap.reason}"])
    assert answers.check(AT, accept_gap=gap.reason) and answers.check(
        AT, accept_gap=f"{gap.reason}:{gap.message[2:20]}"
    )
    assert answers.check(AT, accept_gap=[f"{gap.reason}:elsewhere", "Other"]).passed == passes
    assert faults(answers.check(AT, accept_gap=gap.reason, hashed_inputs=True)) == ["hashed-inputs"]


def test_a_banned_source_is_found_by_any_name_and_in_any_copy(history, answers, pipeline):
    history.add("prepare", [], [])  # The name means the earlier run too.
    local = history.download("held.csv", "held")
    names = [TEST.uri, "pvc://data/test", "pvc://data/te*", "/data/test", local, TEST.sha256[:9], "job/prepare", AT]
    assert [faults(answers.check(pipeline, not_from=name)) for name in names] == [["not-from"]] * len(names)
    history.add("cheat", [replace(TEST, uri="pvc://data/renamed.csv")], [cheat := file("/data/out/cheat.pt", "cheat")])
    history.add("convert", [cheat], [file("/data/cheat.onnx", "onnx")])
    assert faults(answers.check("pvc://data/cheat.onnx", not_read="pvc://data/test/")) == ["not-read"]
    assert answers.check(pipeline, not_read=local) and not answers.check(pipeline, not_read="job/prepare")
    assert "no record lists" in str(passed := answers.check(pipeline, not_from="s3://unused/")) and passed
    for mistake in ("missing.csv", "s3://a/*/b", "hf://org/name@main", ""):
        with pytest.raises(LineageError, match="--not-from"):
            answers.check(pipeline, not_from=mistake)


def test_a_local_path_is_banned_in_every_version_and_a_pods_copy_leads_to_its_maker(history, answers):
    held = (history.plugin.cwd / history.download("held.csv", "as it is now")).resolve()
    history.add("train", [file(str(held), "as it was", uri=f"file://{held}")], [MODEL])
    modified = (history.plugin.cwd / history.download("model.pt", "model")).stat().st_mtime_ns
    copy = replace(MODEL, uri="emptydir://cache/model.pt", endpoint=Endpoint("pod", "serve"), modified=modified)
    history.add("serve", [MODEL], [copy])
    assert faults(answers.check("model.pt", not_read="held.csv")) == ["not-read"]


def test_a_tag_fails_a_check_whether_own_or_inherited(history, answers, pipeline):
    assert answers.check(pipeline, not_tagged="recalled")
    answers.tag("pvc://data/raw/", "licence=cc-by-nc")
    answers.tag("job/prepare", "suspect")
    answers.tag(pipeline, "recalled")
    for tag in ("licence", "licence=cc-by-nc", "suspect", "recalled"):
        assert [it["tag"]["inherited"] for it in answers.check(pipeline, not_tagged=tag)] == [tag != "recalled"]
    assert answers.check(pipeline, not_tagged="licence=mit")


def test_a_tag_as_the_target_passes_only_if_all_that_has_it_does(history, answers, pipeline, recwarn):
    history.download("v1/model.pt", "model"), history.download("v2/model.pt", "model")
    history.download("v2/adapter.pt", "unrecorded"), history.download("v3/model.pt", "model")
    history.download("v3/raw.csv", "raw")
    for folder in ("v1", "v2", "v3"):
        answers.tag(folder, f"release={folder}")
    assert answers.check("tag:release=v1")
    assert [faults(answers.check(it)) for it in ("tag:release=v2", "release=v3", "tag:release")] == [["made"]] * 3


def test_only_from_judges_all_raw_data_and_base_models(history, answers, pipeline):
    assert answers.check(pipeline, only_from=["pvc://data/raw", "/data/test/"])
    assert [it["uri"] for it in answers.check(pipeline, only_from=["pvc://data/raw", "pvc://data/te"])] == [TEST.uri]
    base = replace(s3_object("hf://org/base@abc123/model.safetensors", "e"), endpoint=None)
    others = [file("/data/train.py", "code"), file("/data/conf.yaml", "conf"), base]
    history.add("tune", [RAW, *others], [file("/data/tuned.pt", "tuned")])
    assert [it["uri"] for it in answers.check("job/tune", only_from="pvc://data/raw/")] == [base.uri]
    assert answers.check("job/tune", only_from=["pvc://data/raw/", "hf://org/base"])
    assert not answers.check("job/tune", not_from="hf://org/base@abc")
    corpus = [file(f"/data/corpus/{number}.py", str(number)) for number in range(2001)]
    for reads in ([file("/data/labels.yaml", "labels", size=1 << 20)], corpus):
        assert faults(answers.check(history.add("disguised", reads, start=1), only_from="s3://a/")) == ["only-from"]
    history.add("writer", [RAW], [file("/data/work/ckpt.pt", "last", modified=moment(450))], start=400)
    history.add("reader", [file("/data/work/ckpt.pt", "missed", 430, modified=moment(420))], start=410)
    assert faults(answers.check("job/reader", only_from="pvc://data/raw/")) == ["only-from"]  # Time proves no maker.


@pytest.mark.parametrize(
    ("fields", "gap"),
    [
        ({"connections": None}, "NetworkNotWatched"),
        ({"connections": [Connection("db", "10.0.0.9", 5432, unexplained_received=900)]}, "UnexplainedConnection"),
        ({"reads": [file("/data/server.log", "log")]}, "LogAsInput"),
        ({"writes": [MODEL, file("/data/raw/got.tar", "got", fetched=True)]}, "UnnamedDownload"),
    ],
)
def test_rules_on_sources_fail_where_data_can_have_come_unseen(history, answers, fields, gap):
    history.add("serve", [s3_object("s3://secret/x", "e")], [file("/data/server.log", "log")])
    history.add("train", **{"reads": [RAW], "writes": [MODEL], **fields})
    assert answers.check(AT)
    if gap == "LogAsInput":
        assert "pvc://data/server.log" in answers.export(AT, format="model-card")
    if gap == "NetworkNotWatched":
        with pytest.warns(UserWarning, match="not watched"):
            assert "record is incomplete" in answers.export(AT, format="model-card")
    for rule in ({"not_from": "s3://secret/"}, {"not_read": "s3://secret/"}, {"only_from": "pvc://data/"}):
        assert [it["gap"] for it in answers.check(AT, **rule)] == [gap]
        assert answers.check(AT, **rule, accept_gap=gap)


def test_an_input_without_a_hash_is_cleared_only_by_its_size_or_etag(history, answers):
    history.add("leak", [TEST], [file("/data/derived.csv", "derived", size=777)])
    history.add("other", [s3_object("s3://test/x", "aaa", size=900)])
    local = history.download("unrecorded.csv", "mine")
    cases = [
        (file("/data/x", None, size=640), "pvc://data/test/", False),
        (file("/data/x", None, size=641), "pvc://data/test/", True),
        (file("/data/x", None, size=777), "pvc://data/test/", False),
        (file("/data/x", None, size=len(content("mine"))), local, False),
        (file("/data/x", None, size=1000), local, True),
        (file("/data/x", None, size=1000), "f" * 64, False),
        (s3_object("s3://train/x", "bbb", size=900), "s3://test/", True),
        (s3_object("s3://train/y", "aaa", size=900), "s3://test/", False),
        (s3_object("s3://train/z", "bbb-2", size=900), "s3://test/", False),
    ]
    for number, (read, banned, passes) in enumerate(cases):
        run = history.add(f"train-{number}", [read])
        assert faults(answers.check(run, not_from=banned)) == ([] if passes else ["not-from:Unhashed"]), number


def test_rolled_up_inputs_decide_a_prefix_but_no_content(history, answers, tmp_path):
    runs = Runs(tmp_path / "rolled")
    run, local = runs.add(numbered(), writes={"model.pt": "weights"}), history.download("x.jpg", "image")
    assert runs.answers.check(run, not_from="pvc://data/test/", only_from="pvc://data/set/", hashed_inputs=True)
    assert faults(runs.answers.check(run, not_from="pvc://data/set/3/image_00007.jpg")) == ["not-from"]
    assert faults(runs.answers.check(run, not_from=local)) == ["not-from:RolledUp"]
    assert faults(runs.answers.check(run, only_from="pvc://data/set/3/")) == ["only-from"]
    vague = {"rollups": [Rollup("pvc://data/raw", "/data/raw", 9000, 9000, None)]}
    old = history.add("old", **vague)
    assert answers.check(old, only_from="pvc://data/raw/", not_from="pvc://data/test/")
    assert faults(answers.check(old, not_from="pvc://data/raw/sub/")) == ["not-from:RolledUp"]
    history.add("filler", [], [RAW])
    assert faults(answers.check(history.add("new", **vague))) == ["complete:RolledUp"]


def test_images_are_allowed_by_repository_prefix_or_digest(history, answers):
    run = history.add("train", image="ghcr.io:443/acme/trainer:1")
    for pattern in ("ghcr.io:443/acme/", "ghcr.io:443/acme/*:1", "ghcr.io:443/acme/trainer", "sha256:" + "1" * 64):
        assert answers.check(run, allow_image=["other", pattern])
    for pattern in ("ghcr.io:443/ac", "ghcr.io", "ghcr.io:443/acme/trainer:2", "trainer"):
        assert faults(answers.check(run, allow_image=pattern)) == ["allow-image"]
    assert faults(answers.check(history.add("bare", image=None), allow_image="*")) == ["allow-image:NoImage"]


def test_code_is_judged_by_the_repository_at_hand(history, answers, tmp_path, monkeypatch):
    def git(*words):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, *words], text=True, stderr=subprocess.DEVNULL).strip()

    def judged(code, dirty=False, commit=None, **fields):
        origin = Origin(git_commit=commit or head, git_dirty=dirty)
        return faults(answers.check(history.add("train", [code], run={"origin": origin}, **fields), pushed_code=True))

    (history.plugin.cwd / "train.py").write_bytes(text := b"print()\r\n\xff")
    git("init"), git("add", "."), git("commit", "-m", "First"), git("init", "--bare", tmp_path / "remote.git")
    head, same = git("rev-parse", "HEAD"), file("/data/train.py", "x", sha256=hashlib.sha256(text).hexdigest())
    assert judged(same) == ["pushed-code"] and answers.check("job/train", clean_code=True)
    git("remote", "add", "origin", tmp_path / "remote.git"), git("push", "origin", "HEAD")
    assert judged(same) == []
    assert judged(same, dirty=True) == judged(file("/data/train.py", "edited")) == ["pushed-code"]
    assert judged(file("/data/extra.py", "extra")) == ["pushed-code:CodeNotInCommit"]
    assert judged(same, commit="HEAD") == ["pushed-code:CommitNotHere"]
    assert judged(same, checkouts=[Checkout("/data", "a" * 40, None)]) == ["pushed-code:CommitNotHere"]
    assert faults(answers.check(history.add("nowhere"), clean_code=True)) == ["clean-code:NoCommit"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert judged(same) == ["pushed-code:CommitNotHere"]


def test_a_check_fetches_first_and_a_stale_store_fails(history, answers, pipeline, tmp_path):
    (remote := tmp_path / "remote").mkdir()
    theirs = {"env": {"KUBECTL_LINEAGE_STORE": str(tmp_path / "theirs")}}
    history.plugin("sync", remote), history.plugin("sync", remote, **theirs)
    assert answers.check(pipeline, not_tagged="recalled")
    history.plugin("tag", RAW.uri, "recalled", **theirs)
    assert faults(answers.check(pipeline, not_tagged="recalled")) == ["not-tagged"]
    remote.rename(tmp_path / "unmounted")
    assert faults(answers.check(pipeline)) == ["fresh"]


POLICY = "# Rules.\nversion: '1'\nnot-from:\n  - {hash}\n  - ../held.csv\nnot-tagged: no\nhashed-inputs: true\n"


def test_a_policy_means_the_same_however_it_was_saved(history, answers, pipeline):
    history.download("held.csv", "held")
    (policy := history.plugin.cwd / "ci/policy.yaml").parent.mkdir()
    text, results = POLICY.format(hash=RAW.sha256[:8]), []
    for saved in (text.encode(), f"---\n{text}---\n".replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")):
        policy.write_bytes(saved)
        results.append(answers.check(pipeline, policy=policy).to_dict())
    assert results[0] == results[1] == results[2]
    assert [it["uri"] for it in results[0]["violations"]] == [RAW.uri, TEST.uri]
    assert {"rule": "not-tagged", "value": "no"} in results[0]["rules"]
    rng = random.Random(0)
    for _ in range(150):
        at = rng.randrange(len(text))
        policy.write_text(text[:at] + rng.choice([*"[]{}:-&*!'\n\t ", "\n---\n", ""]) + text[at + rng.randrange(3) :])
        try:
            answers.check(pipeline, policy=policy)
        except LineageError as error:
            assert "policy.yaml, line " in str(error)


def test_the_manuals_policy_is_valid(history, answers, pipeline):
    policy = history.plugin.cwd / "policy.yaml"
    policy.write_text((ROOT / "docs/releasing.md").read_text().split("```yaml\n")[1].split("```")[0])
    assert faults(answers.check(pipeline, policy=policy)) == ["allow-image", "only-from", "pushed-code:NoCommit"]


def test_a_mistake_in_a_policy_names_its_line(history, answers, pipeline):
    mistakes = {
        "not_from: s3://a/": 'Did you mean "not-from"',
        "hashed-inputs: false": "twice",
        "clean-code: sometimes": "true or false",
        "only-from: []": "no value",
        "not-read:": "no value",
        "not-read: [{a: b}]": "must be text",
        "not-read: gone.csv": "no record holds",
        "not-read: s3://a/, s3://b/": "comma",
        "not-read: [a, b": "",
        "not-tagged: two words": "not a tag",
        "accept-gap: anything at all": "reason",
        "version: 2": "version",
    }
    for line, told in mistakes.items():
        (history.plugin.cwd / "p.yaml").write_text(f"# Rules.\nhashed-inputs: true\n{line}\n")
        with pytest.raises(LineageError, match=r"^p\.yaml, line 3: ") as raised:
            answers.check(pipeline, policy="p.yaml")
        assert told in f"{raised.value} {raised.value.hint}"


@pytest.mark.parametrize("seed", range(4))
def test_nothing_downstream_of_a_banned_source_passes_and_each_path_is_of_real_edges(tmp_path, seed):
    events = simulate(rng := random.Random(seed))
    names, answers = store(events, tmp_path), open_store(tmp_path)
    read = rng.choice([event for event in events if not event.is_write and event.place in PLACES[:-1]])
    for banned in (f"pvc://data/{read.place}", records.digest(content(read.content))):
        tainted = answers.trace(banned, down=True).run_ids
        for run in names:
            proven = [
                it for it in answers.check(run, not_from=banned) if it["rule"] == "not-from" and not it["unknown"]
            ]
            assert proven or run not in tainted
            edges = {(it["to"], it["uri"], it["from"]) for it in answers.trace(run).edges()}
            for steps in ([step.get("run") or step["uri"] for step in it["path"]] for it in proven):
                assert steps[0] == run and set(zip(steps[::2], steps[1::2], steps[2::2], strict=False)) <= edges


@pytest.mark.parametrize("prefix", ["/", "/test/", "/te*", "/test/rows.csv"])
def test_a_ban_on_a_buckets_web_address_holds_for_its_objects(history, answers, prefix):
    rows = s3_object("s3://corpus/test/rows.csv", "tag", endpoint=None)
    train = history.add("train", [rows], [file("/data/model.pt", "model")])
    assert faults(answers.check(train, not_read=f"https://corpus.s3.amazonaws.com{prefix}")) == ["not-read"]
    assert answers.check(train, not_read=f"https://other.s3.amazonaws.com{prefix}").passed


@pytest.mark.parametrize("prefix", ["me:hunter2@corpus.example/test/", "corpus.example:443/te*", "Corpus.example/"])
def test_a_ban_on_a_web_prefix_holds_however_its_server_is_written(history, answers, prefix):
    rows = replace(file("/data/rows.csv", "rows"), uri="https://corpus.example/test/rows.csv", path=None)
    train = history.add("train", [rows], [file("/data/model.pt", "model")])
    assert faults(answers.check(train, not_from=f"https://{prefix}")) == ["not-from"]
    assert answers.check(train, not_from=f"https://{prefix.replace('example', 'test')}").passed
    answers.tag(f"https://{prefix}", "recalled")
    assert faults(answers.check(train, not_tagged="recalled")) == ["not-tagged"]


def downloaded(uri):
    return replace(file("/data/rows.csv", uri), uri=uri, path=None, endpoint=None)


@pytest.mark.parametrize(
    "prefix",
    [
        "http://me:hunter2@127.0.0.1:8080*",
        "http://localhost:8080*",
        "HTTP://me:hunter2@localhost:8080/my%20data/",
        "http://127.0.0.1:8080/my data/",
    ],
)
def test_every_rule_reads_a_web_prefix_alike_and_shows_no_password(history, answers, prefix):
    train = history.add("train", [downloaded("http://127.0.0.1:8080/my%20data/rows.csv")], [MODEL])
    banned = answers.check(train, not_from=prefix)
    elsewhere = answers.check(train, not_from=prefix.replace("8080", "9"))
    assert faults(banned) == ["not-from"] and elsewhere.passed
    assert answers.check(train, only_from=prefix).passed
    assert "hunter2" not in f"{banned} {banned.to_dict()} {elsewhere} {elsewhere.to_dict()}"


@pytest.mark.parametrize("path", ["/corpus/test/rows.csv", "/corpus/test/", "/corpus/te*", "/corpus", "/co*", "/", "*"])
def test_a_self_hosted_buckets_web_address_holds_for_its_objects(history, answers, path):
    address = f"http://minio:9000{path}"
    with pytest.warns(UserWarning, match="no record lists"):
        answers.tag(address, "recalled")  # Before any run shows that it is an object store.
    train = history.add("train", [s3_object("s3://corpus/test/rows.csv", "e1")], [MODEL])
    elsewhere = replace(s3_object("s3://public/rows.csv", "e2", endpoint="http://other:9000"), size=7)
    other = history.add("other", [elsewhere], [file("/data/other.pt", "other")])
    by_curl = history.add("curl", [downloaded("http://minio:9000/corpus/test/rows.csv")], [file("/data/c.pt", "c")])
    for run in (train, by_curl):
        assert faults(answers.check(run, not_from=address)) == ["not-from"]
        assert faults(answers.check(run, not_tagged="recalled")) == ["not-tagged"]
        assert answers.check(run, only_from=address).passed
        assert answers.check(run, not_from=address.replace("minio", "third")).passed
    assert answers.check(other, not_from=address, not_tagged="recalled").passed
    assert not answers.check(other, only_from=address).passed
    assert len(answers.tags()) == 1


@pytest.mark.parametrize("word", ["hf://gpt2", "hf://gpt2@607a", "hf://gpt2@607a/model.safetensors"])
def test_a_ban_holds_for_a_hub_model_that_has_no_owner_in_its_name(history, answers, word):
    base = downloaded("hf://gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e/model.safetensors")
    train = history.add("train", [base], [MODEL])
    assert faults(answers.check(train, not_from=word)) == ["not-from"]
