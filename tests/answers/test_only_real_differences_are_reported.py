import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.answers.compare.arguments import aligned
from kubectl_lineage.model import Origin
from tests.support.cluster import job
from tests.support.history import file


def differing(a, b):
    return {it.name: (it.a, it.b) for it in aligned(a, b) if it.a != it.b}


def data_verdict(history, a, b):
    runs = (history.add("train", [file(f"/data/{path}", word) for path, word in it.items()]) for it in (a, b))
    return history.compared(*runs)["summary"]["data"]


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ({"cat/1.jpg": "x", "dog/2.jpg": "y"}, {"dog/1.jpg": "x", "cat/2.jpg": "y"}, "different"),
        ({"cat/1.jpg": "x", "dog/2.jpg": "y"}, {"cat/1.jpg": "x", "cat/2.jpg": "y"}, "different"),
        ({"train/cat/1.jpg": "x", "val/cat/2.jpg": "y"}, {"val/cat/1.jpg": "x", "train/cat/2.jpg": "y"}, "different"),
        ({"cat.1.jpg": "x", "dog.2.jpg": "y"}, {"dog.1.jpg": "x", "cat.2.jpg": "y"}, "different"),
        ({"v1/cat/1.jpg": "x", "v1/dog/2.jpg": "y"}, {"v2/cat/1.jpg": "x", "v2/dog/2.jpg": "y"}, "same"),
        ({"v1/cat/1.jpg": "x", "v1/dog/1.jpg": "x"}, {"new/v2/cat/1.jpg": "x", "new/v2/dog/1.jpg": "x"}, "same"),
        ({"train.csv": "x", "a.yaml": "y"}, {"train-copy.csv": "x", "a.yaml": "y"}, "same"),
    ],
)
def test_a_name_is_data_where_it_tells_a_file_from_its_like(history, a, b, verdict):
    assert data_verdict(history, a, b) == verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("cat/1.jpg cat/5.JPEG dog/3.jpg", "cat/1.jpg dog/5.JPEG dog/3.jpg", "different"),
        ("cat/1.jpg cat/5.png", "cat/1.jpg bird/5.png", "different"),
        ("cat/1.jpg dog/2.png", "dog/1.jpg cat/2.png", "different"),
        ("cat/a/1.jpg dog/a/2.png", "dog/a/1.jpg cat/a/2.png", "different"),
        ("cat/1.jpg cat/more/5.jpg dog/3.jpg", "cat/1.jpg dog/more/5.jpg dog/3.jpg", "different"),
        ("cat/1.jpg cat/more/5.jpg", "cat/1.jpg bird/more/5.jpg", "different"),
        ("1.jpg cat/2.jpg dog/3.jpg", "dog/1.jpg cat/2.jpg dog/3.jpg", "different"),
        ("v1/cat/1.jpg v1/cat/a/2.png v1/3.txt", "v2/cat/1.jpg v2/cat/a/2.png v2/3.txt", "same"),
        ("cat/1.jpg dog/2.png", "v2/cat/1.jpg v2/dog/2.png", "same"),
        ("a/set/cat/1.jpg a/set/dog/2.png a/notes.csv", "b/set/cat/1.jpg b/set/dog/2.png a/notes.csv", "same"),
        ("a/rows.csv a/train.py a/base.pt", "b/rows.csv a/train.py a/base.pt", "same"),
    ],
)
def test_a_file_that_changes_company_is_relabelled_whatever_its_suffix_or_depth(history, before, after, verdict):
    a, b = ({path: str(number) for number, path in enumerate(it.split())} for it in (before, after))
    assert data_verdict(history, a, b) == data_verdict(history, b, a) == verdict


options = st.dictionaries(
    st.sampled_from(["--lr", "--layers", "--fp16", "-v", "seed=", "--name="]),
    st.lists(st.sampled_from(["1", "-2", "x"]), max_size=2),
    min_size=1,
)


@given(options, st.randoms(use_true_random=False), st.booleans())
def test_options_may_come_in_any_order_and_a_changed_one_is_named(chosen, rng, in_shell):
    def command(options):
        groups = [[name + "".join(values)] if "=" in name else [name, *values] for name, values in options.items()]
        rng.shuffle(groups)
        groups.sort(key=lambda group: group[0].startswith("-"))  # After an option, `seed=1` may be its value.
        words = ["python", "train.py", *(word for group in groups for word in group)]
        return ["bash", "-c", f"cd /work && {' '.join(words)}\n"] if in_shell else words

    one, other = command(chosen), command(chosen)
    assert not differing(one, other)
    name = rng.choice(sorted(chosen))
    assert list(differing(one, command(chosen | {name: ["9"]}))) == [name.removesuffix("=")]


def test_a_word_that_stands_alone_is_no_value_of_the_option_before_it():
    assert not differing(["t", "--lr", "1", "data.csv"], ["t", "data.csv", "--lr", "1"])
    assert not differing(["t", "--fast", "--lr=1", "data.csv"], ["t", "data.csv", "--fast", "--lr", "1"])
    assert list(differing(["t", "data.csv"], ["t", "--fast", "data.csv"])) == ["--fast"]
    assert differing(["cp", "a", "b"], ["cp", "b", "a"]) and differing(
        ["t", "-x", "1", "-x", "2"], ["t", "-x", "2", "-x", "1"]
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("--teacher big.py --student small.py", "--student big.py --teacher small.py"),
        ("--train year=2023 --test year=2024", "--test year=2023 --train year=2024"),
        ("--teacher dim=512 --student depth=2", "--teacher depth=2 --student dim=512"),
        ("--teacher big dim=512 --student small", "--teacher big --student small dim=512"),
        ("--teacher a\nb --student c\nd", "--student a\nb --teacher c\nd"),
        ("--freeze enc --tune", "--freeze --tune enc"),
        ("--freeze enc dec --tune head", "--freeze enc --tune head dec"),
        ("--resume last", "last --resume"),
    ],
)
@pytest.mark.parametrize("program", ["python train.py", "python -m train", "train"])
def test_a_word_that_may_have_changed_its_option_is_a_difference(program, a, b):
    assert differing(f"{program} {a}".split(" "), f"{program} {b}".split(" "))


@pytest.mark.parametrize(
    ("a", "b", "names"),
    [
        ("t --train data/year=2023 --test data/year=2024", "t --test data/year=2024 --train data/year=2023", []),
        ("t --train data/year=2023", "t --train data/year=2024", ["--train"]),
        ("t --train year=1 --test year=2", "t --test year=3 --train year=1", ["--test year"]),
        ("t --teacher big.py --student small.py", "t --student small.py --teacher big.py", []),
        ("t --set a=1 --set b=2", "t --set b=2 --set a=1", []),
        ("t --config-name x lr=1 seed=1", "t seed=1 --config-name x lr=2", ["lr"]),
        ("torchrun --nnodes 2 --standalone t.py", "torchrun --standalone --nnodes 2 t.py", []),
        ("python -u a.py", "python -u b.py", ["command"]),
        ("python a.py in.csv /slow", "python a.py in.csv /fast", ["argument 2"]),
        ("python -u t.py", "python t.py -u", ["-u", "-u"]),
    ],
)
def test_values_move_with_their_options(a, b, names):
    assert [it.name for it in aligned(a.split(), b.split()) if it.a != it.b] == names


@pytest.mark.parametrize(
    "name",
    ["TERMINAL_REWARD", "TRT_VERSION", "SSH_SAMPLES", "KUBERNETES_BATCH", "LINEAGE_DEPTH", "DB_SERVICE_HOST", "LINES"],
)
def test_no_pattern_hides_a_real_setting(history, name):
    a, b = (history.add("train", environment={name: value}) for value in ("10.3.0.26", "10.4.0.26"))
    assert history.compared(a, b)["cause"]["name"] == name


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("NVIDIA_VISIBLE_DEVICES", ["all", "none"]),
        ("TF_CONFIG", [json.dumps({"cluster": {"worker": workers}}) for workers in (["a:1"], ["a:1", "b:1"])]),
    ],
)
def test_a_variable_that_the_user_set_is_a_setting_whatever_its_name(history, name, values):
    def differences(runs):
        return {it["name"] for it in history.compared(*runs)["differences"]}

    def written(value):
        manifest = job("train", "", container={"env": [{"name": name, "value": value}]})
        return history.add("train", environment={name: value}, run={"origin": Origin(manifest=json.dumps(manifest))})

    for run, value in zip("ab", values, strict=True):
        history.plugin("run", "--name", run, "--", "true", env={name: value, "TMUX_PANE": run})
    assert differences(["local/a", "local/b"]) & {name, "TMUX_PANE"} == {name}
    assert name in differences(map(written, values))
    assert name not in differences(history.add("train", environment={name: value}) for value in values)


def test_a_cache_stands_for_its_source_but_a_checkpoint_and_another_programs_output_do_not(history):
    def compared(made, **fields):
        cold = history.add("cold", [file("/data/train.csv", "rows")], [made])
        return history.compared(cold, history.add("warm", [made], **fields))

    answer = compared(file("/data/cache.arrow", "cached"))
    assert answer["summary"]["data"] == "same" and answer["caches"][0]["uri"] == "pvc://data/cache.arrow"
    assert compared(file("/data/last.ckpt", "weights"))["summary"]["data"] == "different"
    assert (
        compared(file("/data/clean.arrow", "clean"), command=["python", "other.py"])["summary"]["data"] == "different"
    )


def test_a_stale_cache_is_compared_by_the_source_that_it_was_made_from(history):
    history.add("first", [file("/data/train.csv", "old")], [file("/data/cache.arrow", "of old")])
    stale = history.add("stale", [file("/data/cache.arrow", "of old")])
    fresh = history.add("fresh", [file("/data/train.csv", "new")], [file("/data/cache.arrow", "of new")])
    assert history.compared(stale, fresh)["cause"]["name"] == "pvc://data/train.csv"


def test_bookkeeping_is_no_difference_unless_it_is_a_log_that_the_run_learns_from(history):
    assert data_verdict(history, {"mlruns/0/meta.yaml": "a"}, {"mlruns/0/meta.yaml": "b"}) == "same"
    assert data_verdict(history, {"corpus/access.log": "a"}, {"corpus/access.log": "b"}) == "different"


def test_identical_bytes_from_two_runs_compare_as_those_two_runs(history):
    runs = [history.add(name, [], [file(f"/data/{name}/model.pt", "same")], command=["train", name]) for name in "ab"]
    copies = [history.download(f"downloads/{name}/model.pt", "same") for name in "ab"]
    for targets in (copies, ["pvc://data/a/model.pt", "pvc://data/b/model.pt"]):
        answer = history.compared(*targets)
        assert [answer["a"]["id"], answer["b"]["id"]] == runs and answer["summary"]["outputs"] == "same"


@pytest.mark.parametrize(
    ("name", "verdict"), [("model.safetensors", "different"), ("train.parquet", "different"), ("cache-1.arrow", "same")]
)
def test_only_a_cached_data_set_is_no_output_in_a_folder_of_a_version_and_a_hash(history, name, verdict):
    path = f"/data/reviews/base/1.2.0/0123456789abcdef/{name}"
    runs = (history.add("train", [], [file(path, word)]) for word in "ab")
    assert history.compared(*runs)["summary"]["outputs"] == verdict
