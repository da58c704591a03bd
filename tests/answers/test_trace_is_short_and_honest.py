from kubectl_lineage.model import Gap, Rollup
from tests.support.history import content, file
from tests.support.records import digest, moment

HOSTILE = "/data/\x1b[2J\nfake line\udcff‮.pt"


def test_a_target_is_a_file_folder_uri_prefix_path_hash_or_run(history):
    run = history.add("train", [], [file("/data/out/model.pt", "model"), file("/data/out/log", "log")])
    history.download("copy/renamed", "model")
    by_file = ["copy/renamed", "copy", "pvc://data/out/model.pt", "pvc://data/out", "pvc://data/out/mo", "model.pt"]
    by_name = ["/data/out/model.pt", "/data/out/", digest(content("model"))[:8], run[:6], "job/train"]
    for target in by_file + by_name:
        assert history.traced(target) == {run}, target
    for words in (["job", "train"], []):
        assert history.plugin("trace", *words, "-o", "name").stdout == f"run/{run}\n"


def test_an_unknown_or_ambiguous_target_says_so(history):
    history.add("train", [], [file("/data/a/model.pt", "a", sha256="abcd" + "0" * 60)])
    history.add("train", [], [file("/data/b/model.pt", "b", sha256="abcd" + "1" * 60)])
    for target in ("model.pt", "abcd"):
        error = history.plugin("trace", target, code=1).stderr
        assert "ambiguous" in error and "pvc://data/a/model.pt" in error and "pvc://data/b/model.pt" in error
    for target in (history.download("new", "new"), "s3://nothing/here", "job/none"):
        assert history.plugin("trace", target, code=1).stderr.startswith("error: no record holds")


def test_a_long_and_wide_history_fits_a_screen_and_keeps_its_gaps_and_beginning(history):
    raw = [file(f"/data/raw/{number}.jpg", f"raw{number}") for number in range(500)]
    gap = Gap("FramesLost", "2 frames were lost")
    runs = [history.add("prepare", raw, [file("/data/ckpt", "0")])]
    for step in range(40):
        reads = [file("/data/ckpt", str(step)), file("/data/shared", "shared"), file("/data/train.py", "code")]
        runs.append(history.add("train", reads, [file("/data/ckpt", str(step + 1))], run={"gaps": [gap] * (step == 9)}))
    up = history.plugin("trace", "pvc://data/ckpt").stdout
    assert len(up.splitlines()) <= 46 and max(map(len, up.splitlines())) < 130
    assert "pvc://data/raw/  500 files" in up and gap.message in up and "more runs upstream" in up
    assert "code   pvc://data/train.py" in up and "image  trainer:1" in up
    down = history.plugin("trace", "pvc://data/shared", "--down").stdout
    assert len(down.splitlines()) <= 46 and "35 more runs" in down and gap.message in down
    everything = history.plugin("trace", "pvc://data/ckpt", "--all").stdout
    assert all(run in everything for run in runs)
    answer = history.plugin.json("trace", "pvc://data/ckpt")
    assert not answer["complete"] and [gap["run"] for gap in answer["gaps"]] == [runs[10]]


def test_a_rolled_up_directory_that_may_hold_the_target_is_named(history):
    def rolled_up(name):
        return [Rollup(f"pvc://data/{name}", f"/data/{name}", 90_000, 10**9, None)]

    too_early = history.add("early", rollups=rolled_up("images"))
    prepare = history.add("prepare", [], [file("/data/images/a/1.jpg", "image")])
    train = history.add("train", [], [file("/data/model", "model")], rollups=rolled_up("images"))
    other = history.add("other", rollups=rolled_up("image"))
    after = history.plugin("trace", prepare, "--down").stdout
    assert train in after and too_early not in after and other not in after
    assert train in history.plugin("trace", "pvc://data/images/unlisted.jpg", "--down").stdout
    assert train in history.plugin("trace", history.download("photo", "photo"), code=1).stderr
    assert f"job/prepare {prepare} wrote there" in history.plugin("trace", train).stdout
    assert history.plugin.json("trace", train)["rollups"] == [{"run": train, "uri": "pvc://data/images"}]


def test_hostile_names_stay_text_in_every_answer(history):
    first = history.add("train", [file(HOSTILE, "in")], [file(HOSTILE + "2", "out")], command=["\x1b[2J"])
    second = history.add("train", [file(HOSTILE, "other")], [file(HOSTILE + "2", "out2")])
    commands = [["trace", first], ["trace", "--down", first], ["compare", first, second], ["reproduce", first]]
    commands += [["verify", history.download("f", "out")], ["graph"], ["graph", "-o", "dot"], ["export", "-o", "csv"]]
    for command in commands:
        lines = history.plugin(*command).stdout.split("\n")
        assert all(line.isprintable() and not line.startswith("fake") for line in lines), command
        assert any("fake line" in line for line in lines), command


def test_a_run_with_thousands_of_files_still_leads_to_each_of_its_sources(history):
    images = [file(f"/data/images/{number:04}.jpg", str(number)) for number in range(3500)]
    prepare = history.add("prepare", [file("/data/raw", "raw")], images)
    images[1234] = file("/data/images/1234.jpg", "relabelled")
    fix = history.add("fix", [], [images[1234]])
    train = history.add("train", images, [file("/data/model", "model")])
    up = history.plugin("trace", "pvc://data/model").stdout
    assert "pvc://data/images/  3,500 files" in up and all(word in up for word in (prepare, fix, "pvc://data/raw"))
    down = history.plugin("trace", "pvc://data/raw", "--down").stdout
    assert train in down and "pvc://data/model" in down and fix not in down


def test_a_vast_prefix_leads_to_all_that_used_any_of_it(history):
    images = [file(f"/data/images/{number:05}.jpg", str(number)) for number in range(20_001)]
    prepare = history.add("prepare", [], images)
    fixes = [
        history.add("fix", [], [file("/data/images/0", name), file(f"/data/images/{name}", name)]) for name in "ab"
    ]
    readers = {history.add("train", part, []) for part in (images[2000:], [file("/data/a", "a"), images[777]])}
    history.add("other", [file("/data/images.txt", "list")], [])
    assert history.traced("pvc://data/images") == {prepare, *fixes}
    assert history.traced("/data/images", down=True) == readers
    assert "20,004 files" in history.plugin("trace", "pvc://data/images/", "--down").stdout


def test_a_copier_of_a_few_bytes_comes_after_their_maker(history):
    train = history.add("train", [], [file("/data/model", "model", size=5)])
    publish = history.add("publish", [file("/data/model", "model", size=5)], [file("/data/v1", "model", size=5)])
    items = history.plugin.json("trace", history.download("model", "model"))["items"]
    assert [item["id"] for item in items] == [train, publish]
    assert history.plugin.json("compare", "pvc://data/v1", publish)["a"]["id"] == train


def test_a_path_that_many_runs_rewrite_means_its_last_version(history):
    uri = "pvc://data/latest.pt"
    runs = [history.add("train", [], [file("/data/latest.pt", f"model {number}")]) for number in range(12)]
    history.add("stored-late", [], [file("/data/latest.pt", "early")], start=50)
    assert history.traced(uri) == {runs[-1]}
    restored = history.add("train", [], [file("/data/latest.pt", "model 3")])
    assert history.traced(uri) == {restored}
    history.add("evaluate", [file("/data/latest.pt", "put there by hand", modified=moment(4000))], start=5000)
    assert history.traced(uri) == set()


def test_a_folder_that_a_deleted_run_made_a_part_of_is_not_complete(history, answers):
    weights, card = file("/data/out/model.pt", "model"), file("/data/out/scores.csv", "scores")
    train = history.add("train", [], [weights])
    history.add("unrelated", [], [card])
    history.add("serve", [weights])
    history.store.delete_runs([train])
    trace = answers.trace("pvc://data/out/")
    assert not trace.complete and f"a file in pvc://data/out/ was made by run {train}" in str(trace)
    assert answers.trace(card.uri).complete
    assert train in "".join(answers.trace(weights.uri, only="model").warnings())
