import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_lineage import open_store
from tests.support.history import History, content, file, pod, s3_object
from tests.support.plugin import Plugin, files
from tests.support.records import digest, moment


def test_a_read_joins_the_last_earlier_writer_and_never_a_later_one(history):
    clean = file("/data/clean", "clean")
    _, second = (history.add("prepare", [], [clean]) for _ in range(2))
    train = history.add("train", [clean], [file("/data/model", "model")])
    history.add("prepare", [], [clean])
    assert history.edges(history.download("renamed.pt", "model")) == {(second, train, "hash")}


def test_resuming_in_place_is_a_chain(history):
    first = history.add("train", [], [file("/data/ckpt", "1")])
    second = history.add("train", [file("/data/ckpt", "1")], [file("/data/ckpt", "2")])
    third = history.add("train", [file("/data/ckpt", "2")], [file("/data/ckpt", "3")])
    assert history.edges("pvc://data/ckpt") == {(first, second, "hash"), (second, third, "hash")}
    assert history.traced(history.download("old", "2")) == {first, second}
    assert history.plugin("trace", "ckpt", "--depth=2", "-oname").stdout == f"run/{third}\nrun/{second}\n"
    assert history.traced(first, down=True) == {first, second, third}


def test_a_copier_hides_no_maker_and_adds_no_ancestors(history):
    model, other = file("/data/model", "model"), file("/data/other", "other")
    train = history.add("train", [file("/data/raw", "raw")], [model])
    history.add("unrelated", [], [other])
    backup = history.add("backup", [model, other], [file("/data/b/model", "model"), file("/data/b/other", "other")])
    history.add("serve-other", [file("/data/b/other", "other")], [])
    serve = history.add("serve", [file("/data/b/model", "model")], [])
    assert history.traced(serve) == {serve, backup, train}
    assert history.traced(history.download("m", "model")) == {backup, train}
    assert history.traced("pvc://data/raw", down=True) == {train, backup, serve}
    assert "job/train" in history.plugin("trace", "m").stdout.splitlines()[1]


def test_a_run_that_saved_its_tokenizer_is_no_ancestor_of_the_next(history):
    base = file("/data/base/tokenizer.json", "tokens")
    history.add("first", [base], [file("/data/first/tokenizer.json", "tokens")])
    second = history.add("second", [base], [file("/data/second/model", "model")])
    assert history.traced(second) == {second}


def test_markers_and_empty_files_relate_nothing_unless_read_in_place(history):
    def tiny(path):
        return file(path, "ok", size=3)

    empty = file("/data/empty", "nothing", size=0)
    first = history.add("first", [], [tiny("/data/a/_SUCCESS"), tiny("/data/a/state"), empty])
    history.add("second", [], [tiny("/data/b/_SUCCESS"), tiny("/data/b/state")])
    stranger = history.add("stranger", [tiny("/data/c/_SUCCESS"), tiny("/data/c/state"), empty], [])
    waiter = history.add("waiter", [tiny("/data/a/_SUCCESS")], [])
    assert history.traced(stranger) == {stranger}
    assert history.edges(waiter) == {(first, waiter, "hash")}
    assert history.traced("pvc://data/a/_SUCCESS", down=True) == {waiter}
    assert history.traced("pvc://data/empty") == {first}


def test_objects_join_by_version_or_etag_on_one_endpoint(history):
    uri = "s3://bucket/key"
    by_tag = history.add("put", [], [s3_object(uri, "tag")])
    by_version = history.add("put", [], [s3_object(uri + "2", "tag", version_id="v1")])
    history.add("put", [], [s3_object(uri + "2", "tag", version_id="v2"), s3_object(uri + "3", "old")])
    history.add("elsewhere", [], [s3_object(uri, "tag", endpoint="http://other:9000")])
    reads = [s3_object(uri, "tag"), s3_object(uri + "2", "tag", version_id="v1"), s3_object(uri + "3", "new")]
    reader = history.add("get", reads, [])
    assert history.edges(reader) == {(by_tag, reader, "etag"), (by_version, reader, "version")}
    error = history.plugin("trace", uri, code=1).stderr
    assert "http://minio:9000" in error and "http://other:9000" in error
    assert history.plugin("trace", uri, "--endpoint=minio", "-oname").stdout == f"run/{by_tag}\n"


def test_an_object_read_through_a_mount_joins_its_upload(history):
    def mounted(at):
        return file("/data/key", None, uri="s3://bucket/key", endpoint=None, modified=moment(at))

    upload = history.add("put", [], [s3_object("s3://bucket/key", "tag")])
    reader, after_overwrite = history.add("get", [mounted(151)], []), history.add("get", [mounted(290)], [])
    assert history.edges(reader) == {(upload, reader, "uri-size-time")}
    assert history.edges(after_overwrite) == set()


def test_a_file_without_a_hash_joins_by_uri_size_and_time(history):
    writer = history.add("prepare", [], [file("/data/big", "big", modified=moment(150))])
    same = history.add("train", [file("/data/big", None, modified=moment(150))], [])
    touched = history.add("train", [file("/data/big", None, modified=moment(151))], [])
    resized = history.add("train", [file("/data/big", None, modified=moment(150), size=1)], [])
    assert history.edges(writer, down=True) == {(writer, same, "uri-size-time"), (writer, resized, "time")}
    assert history.edges(touched) == set()
    assert history.traced(history.download("big", "big"), down=True) == {same}
    assert "by URI, size and time" in history.plugin("trace", same).stdout


def test_a_downloaded_object_is_found_through_whoever_hashed_it(history):
    upload = history.add("put", [], [s3_object("s3://bucket/model", "tag")])
    download = history.add("get", [s3_object("s3://bucket/model", "tag", sha256=digest(content("model")))], [])
    stream = history.add("stream", [s3_object("s3://bucket/model", "tag")], [])
    assert history.traced(history.download("model.pt", "model")) == {upload}
    assert history.traced("model.pt", down=True) == {download, stream}


def test_a_rotated_checkpoint_owes_nothing_to_what_was_read_after_it(history):
    early, late = (history.add(name, [], [file(f"/data/{name}", name)]) for name in ("early", "late"))
    reads = [file("/data/early", "early", at=310), file("/data/late", "late", at=340)]
    train = history.add("train", reads, [file("/data/ckpt", "2")], superseded=[file("/data/ckpt", "1", at=330)])
    assert history.traced(history.download("1", "1")) == {train, early}
    assert history.traced(history.download("2", "2")) == {train, early, late}
    assert "since replaced" in history.plugin("trace", "1").stdout


def test_pods_and_ray_tasks_of_one_run_link_and_all_ranks_count(history):
    shard = history.add("prepare", [], [file("/data/shard-1", "shard")])
    worker = pod("worker", [file("/data/shard-1", "shard")], rank=1)
    child = pod("ray", [], [file("/data/part", "part", at=220)], parent=worker.id)
    head = pod("head", [file("/data/part", "part", at=230)], [file("/data/model", "model")], rank=0)
    train = history.add("train", tasks=[head, worker, child])
    edges = history.plugin.json("trace", "pvc://data/model")["edges"]
    assert {(edge["from"], edge["toTask"]) for edge in edges} == {(shard, worker.id), (train, head.id)}
    assert child.id in [edge["fromTask"] for edge in edges]
    assert "of the same run" in history.plugin("trace", "pvc://data/model").stdout


def test_writers_that_cannot_be_told_apart_are_all_named(history):
    tasks = [pod(name, [], [file("/data/out", "out", ambiguous_writer=True)]) for name in "ab"]
    history.add("race", tasks=tasks)
    reader = history.add("read", [file("/data/out", "out")], [])
    assert {edge["fromTask"] for edge in history.plugin.json("trace", reader)["edges"]} == {task.id for task in tasks}
    assert "ambiguous writer" in history.plugin("trace", reader).stdout


places = st.sets(st.sampled_from("abcd"), max_size=2)
# A copier writes what it read. A steady program writes the same bytes whenever it reads the same.
programs = st.tuples(st.sampled_from(["copier", "steady", "random"]), places, places)


@settings(max_examples=60)
@given(st.lists(programs, min_size=1, max_size=9))
def test_traces_agree_with_a_simulated_disk(tmp_path_factory, programs):
    history = History(Plugin(tmp_path_factory.mktemp("disk")))
    disk = {name: (name, None, set()) for name in "abcd"}  # Content, writer, and every run that had a part in it.
    ancestors, edges = {}, set()
    for number, (kind, reads, writes) in enumerate(programs):
        read = {name: disk[name] for name in sorted(reads)}
        seen = [word for word, _, _ in read.values()]
        made = [digest(f"{name}{seen}{number if kind == 'random' else ''}") for name in sorted(writes)]
        written = {
            name: (word, None, set().union(*(it[2] for it in read.values() if it[0] == word or word not in seen)))
            for name, word in zip(sorted(writes), seen if kind == "copier" else made, strict=False)
        }
        run = history.add("job", *([file(f"/data/{n}", it[0]) for n, it in side.items()] for side in (read, written)))
        ancestors[run] = {run}.union(*(it[2] for it in read.values()))
        edges |= {(writer, run, f"pvc://data/{name}") for name, (_, writer, _) in read.items() if writer}
        disk |= {name: (word, run, {run, *sources}) for name, (word, _, sources) in written.items()}

    store = open_store(history.plugin.store)
    for run, down in itertools.product(ancestors, (False, True)):
        expected = {other for other in ancestors if run in ancestors[other]} if down else ancestors[run]
        trace = store.trace(run, down=down)
        assert set(trace.run_ids) == expected
        assert {(edge["from"], edge["to"], edge["uri"]) for edge in trace.edges()} <= edges


def test_a_large_output_leads_to_the_reader_of_any_part(history):
    shards = [file(f"/data/shards/{number:04}", str(number)) for number in range(3100)]
    prepare = history.add("prepare", [], shards)
    readers = [history.add("train", part, []) for part in (shards, shards[5:6], shards[1:])]
    copies = [file(f"/data/copies/{number}", str(number)) for number in (7, 8)]
    readers += [history.add("copy", shards[7:9], copies), history.add("train", copies[1:], [])]
    said = history.plugin("trace", prepare, "--down").stdout
    assert all(reader in said for reader in readers)


def test_a_crowd_of_readers_has_all_its_edges_in_every_form(history):
    shared, shards = file("/data/shared", "shared"), [file(f"/data/shards/{n}", str(n)) for n in range(40)]
    with history.store.transaction():
        runs = [history.add("train", [shared], shards * (number == 0)) for number in range(501)]
    runs.append(history.add("evaluate", shards, []))
    folded, whole = (history.plugin.json("trace", "--down", shared.uri, *flags) for flags in ([], ["--all"]))
    assert folded == whole and {item["id"] for item in whole["items"]} == set(runs) and len(whole["edges"]) == 40
    assert "497 more runs downstream" in history.plugin("trace", "--down", shared.uri).stdout


def test_a_version_that_was_missed_joins_the_task_that_was_rewriting_the_file(history):
    early, late = (history.add(name, [], [file(f"/data/{name}", name)]) for name in ("early", "late"))
    reads = [file("/data/early", "early", at=310), file("/data/late", "late", at=340)]
    train = history.add("train", reads, [file("/data/last.ckpt", "final", modified=moment(350))])
    evaluate = history.add("evaluate", [file("/data/last.ckpt", "missed", at=321, modified=moment(320))], start=315)
    assert history.edges(evaluate) == {(train, evaluate, "time"), (early, train, "hash")}
    assert evaluate in history.traced(early, down=True) and evaluate not in history.traced(late, down=True)
    assert "by time alone" in history.plugin("trace", evaluate).stdout


def test_bookkeeping_links_nothing_but_what_a_tracker_keeps_does(history):
    kept = ["mlruns/0/run/artifacts/model/MLmodel", "wandb/run-1/files/best.pt", "mlruns/0/run/artifacts/rows.txt"]
    own = ["mlruns/0/meta.yaml", "wandb/latest-run/files/config.yaml", "train.log", "hub/.locks/a.lock", "mlflow.db"]
    first = history.add("first", [], [file(f"/data/{name}", name) for name in kept + own])
    readers = {name: history.add("next", [file(f"/data/{name}", name)]) for name in kept + own}
    assert history.traced(first, down=True) == {first, *map(readers.get, kept)}
    assert history.traced("pvc://data/train.log") == {first}
    assert readers["train.log"] in history.plugin("trace", first, "--down", "--role", "*.log=data").stdout


def test_a_download_passes_an_ancestry_on_and_starts_none(history):
    train = history.add("train", [file("/data/raw", "raw")], [file("/data/model", "model")])
    fetched = [file("/data/cache/model", "model", at=220, fetched=True), file("/data/hub", "hub", fetched=True)]
    tune = history.add("tune", [file("/data/more", "more")], [*fetched, file("/data/tuned", "tuned")])
    serve = history.add("serve", [file("/data/cache/model", "model"), file("/data/by-hand", "hub")])
    assert history.edges("pvc://data/tuned") == {(train, tune, "hash")}
    assert history.traced("pvc://data/raw", down=True) == {train, tune, serve}
    assert history.traced("pvc://data/more", down=True) == {tune}


def test_no_run_made_a_file_that_was_there_before_it_began(history):
    def reader(modified):
        return history.add("train", [file("/data/raw.csv", "rows", modified=moment(modified))])

    bystander = history.add("bystander", [], [file("/data/copy.csv", "rows")])
    before, after = reader(90), reader(160)
    assert history.traced(bystander, down=True) == {bystander, after} and history.traced(before) == {before}


def test_two_runs_that_wrote_one_file_at_once_are_both_named(history):
    slow = history.add("slow", [], [file("/data/shared", "b", at=130)])
    fast = history.add("fast", [], [file("/data/shared", "b", at=129)], start=120)
    alone = history.add("alone", [], [file("/data/shared", "c")])
    reader = history.add("read", [file("/data/shared", "b", at=200)])
    assert history.edges(reader) == {(slow, reader, "hash"), (fast, reader, "hash")}
    marked = [files(history.plugin.json("show", run), "outputs")["/data/shared"] for run in (slow, fast, alone)]
    assert [use.get("ambiguousWriter") for use in marked] == [True, True, None]
