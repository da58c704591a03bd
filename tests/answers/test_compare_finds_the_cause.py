import shlex

import pytest

from kubectl_lineage import LineageError
from kubectl_lineage.model import Gap, Origin
from tests.support.history import file, pod


def test_changed_data_is_followed_to_where_it_began(history):
    for seed in "12":
        shards = [file(f"/data/clean-{seed}/{number}", f"{seed}-{number}") for number in range(40)]
        command = ["python", "prepare.py", "--out", f"/data/clean-{seed}", "--seed", seed]
        history.add("prepare", [file("/data/raw", "raw")], shards, command=command)
        history.add("train", shards, [file("/data/model", seed)])
        history.add("publish", [file("/data/model", seed)], [file(f"/data/v{seed}", seed)])
    answer = history.compared(history.download("good", "1"), "pvc://data/v2")
    assert answer["a"]["workload"]["name"] == answer["b"]["workload"]["name"] == "train"
    assert [answer["cause"][field] for field in ("name", "a", "b")] == ["--seed", "1", "2"]
    text = history.plugin("compare", "good", "pvc://data/v2").stdout
    assert "upstream in job/prepare" in text and "40 changed" in text and len(text.splitlines()) < 25


def test_each_kind_of_difference_is_found_and_pods_own_variables_are_not(history):
    def run(n):
        environment = {"RATE": n, "HOSTNAME": f"h{n}", "DB_SERVICE_HOST": f"h{n}", "DB_PORT": f"tcp://10.0.0.{n}:1"}
        environment |= {"LINEAGE_RECORDER": n, "WHO_AM_I": f"pod-{n}", "DB_SERVICE_PORT": n}
        environment |= {f"S{n}_{name}": "1" for name in ("SERVICE_HOST", "SERVICE_PORT", "PORT", "PORT_80_TCP_PROTO")}
        reads = [file("/data/train.csv", n), file("/data/train.py", f"code{n}"), file(f"/data/moved-{n}", "same")]
        task = pod(f"pod-{n}", reads, environment=environment, image_digest=f"trainer@sha256:{n * 64}")
        task.command = ["python", "-c", f"import torch\nepochs = {n}\ntrain()"]
        manifest = f"apiVersion: batch/v1\nkind: Job\nmetadata: {{name: job-{n}}}\nspec: {{parallelism: {n}}}\n"
        return history.add("train", tasks=[task], run={"origin": Origin(manifest=manifest)})

    differences = history.compared(run("1"), run("2"))["differences"]
    assert [(it["category"], it["name"]) for it in differences] == [
        ("data", "pvc://data/train.csv"),
        ("code", "pvc://data/train.py"),
        ("arguments", "command"),
        ("image", "image"),
        ("settings", "RATE"),
        ("settings", "parallelism"),
    ]
    assert differences[2]["b"] == "epochs = 2"


def test_unknown_is_never_the_same(history):
    vague = {"image_digest": None, "environment": {"TOKEN": "***"}, "command": ["train", "--key=***"]}
    a, b = (history.add("train", [file("/data/big", None)], [file("/data/out", None)], **vague) for _ in "ab")
    summary = history.compared(a, b)["summary"]
    assert summary == dict.fromkeys(summary, "unknown") | dict.fromkeys(
        ["code", "config", "packages", "hardware"], "same"
    )

    whole, again = (history.add("train", [file("/data/in", "in")]) for _ in "ab")
    holed = history.add("train", [file("/data/in", "in")], run={"gaps": [Gap("FramesLost", "1 frame was lost")]})
    assert set(history.compared(whole, again)["summary"].values()) == {"same"}
    text = history.plugin("compare", whole, holed).stdout
    assert "Unknown:   data, code, config, packages, outputs" in text and "1 frame was lost" in text

    older = history.add("train", [file("/data/in", "in")], connections=None, packages=None, hardware=None)
    assert "Unknown:   data, packages, hardware" in history.plugin("compare", whole, older).stdout


def test_swapped_files_differ(history):
    a = history.add("train", [file("/data/train", "x"), file("/data/test", "y")])
    b = history.add("train", [file("/data/train", "y"), file("/data/test", "x")])
    assert [it["state"] for it in history.compared(a, b)["differences"]] == ["changed"] * 2


def test_the_address_of_a_peer_is_no_likely_cause(history):
    a, b = (
        history.add("train", command=["torchrun", "--master-addr", f"train-{n}-0", "train.py"], environment={"RATE": n})
        for n in "12"
    )
    assert [it["name"] for it in history.compared(a, b)["differences"]] == ["RATE", "--master-addr"]


def test_files_of_one_run_and_raw_files_are_compared_by_content(history):
    raw = [file("/data/raw-1", "1"), file("/data/raw-2", "2"), file("/data/raw-3", None)]
    history.add("train", raw, [file("/data/early.pt", "early"), file("/data/late.pt", "late")])
    assert history.compared("early.pt", "late.pt")["summary"]["outputs"] == "different"
    for other, verdict in [("raw-2", "Different"), ("raw-3", "Unknown"), (history.download("copy", "1"), "Same")]:
        assert f"{verdict}: content" in history.plugin("compare", "raw-1", other).stdout


def test_one_changed_file_is_found_in_a_large_data_set(history):
    images = [file(f"/data/images/{number:04}.jpg", str(number)) for number in range(6000)]
    first = history.add("train", tasks=[pod("a", images, rank=0), pod("b", images[2000:2010], rank=1)])
    images[4321] = file("/data/images/4321.jpg", "relabelled")
    second = history.add("train", tasks=[pod("c", images, rank=0), pod("d", rank=1)])
    assert [it["name"] for it in history.compared(first, second)["differences"]] == [images[4321].uri]


def test_an_extra_step_is_not_blamed_on_the_input_that_it_shares(history):
    clean, filtered = file("/data/clean", "clean"), file("/data/filtered", "filtered")
    history.add("prepare", [file("/data/raw", "raw")], [clean])
    extra = history.add("filter", [clean], [filtered])
    answer = history.compared(*(history.add("train", [data], []) for data in (clean, filtered)))
    assert answer["cause"]["name"] == filtered.uri and answer["upstream"][0]["b"]["id"] == extra


def test_what_a_shell_gave_to_python_is_compared_and_is_otherwise_unknown(history):
    def trial(rate, output="/data/out"):
        script = ["bash", "-c", "exec python train.py --rate=$rate --output=$output"]
        programs = [["python", "train.py", f"--rate={rate}", f"--output={output}"]] if rate else []
        return history.add("trial", [], [file(f"{output}/model.pt", "model")], command=script, programs=programs)

    assert history.compared(trial(0.1), trial(0.2))["cause"]["name"] == "--rate"
    assert history.compared(trial(None), trial(None))["summary"]["arguments"] == "unknown"
    elsewhere = history.compared(trial(0.1), trial(0.1, "/data/again"))
    assert (elsewhere["cause"], elsewhere["summary"]["arguments"]) == (None, "different")
    bare = history.add("bare", command=["python", "train.py", "--rate=0.3", "--output=/data/out"])
    assert [it["name"] for it in history.compared(trial(0.1), bare)["differences"] if it["a"]] == ["--rate"]


def test_what_was_cut_short_on_both_sides_is_not_the_same(history):
    def compared(**fields):
        return history.compared(*(history.add("train", **fields) for _ in range(2)))["summary"]

    shell, train, long = ["bash", "train.sh"], ["python", "train.py", "--shards=1"], "shard " * 70 + "..."
    assert compared(command=shell, programs=[[*train, "--prompt=Once..."]])["arguments"] == "same"
    assert compared(command=shell, programs=[[*train, "..."]])["arguments"] == "unknown"
    assert compared(command=shell, programs=[train, ["..."]])["arguments"] == "unknown"
    assert compared(command=["sh", "-c", "make train"], programs=[[*train, "..."]])["arguments"] == "unknown"
    assert compared(command=[*train, long])["arguments"] == "unknown"
    assert compared(environment={"SHARDS": "shard"})["settings"] == "same"
    assert compared(environment={"SHARDS": long})["settings"] == "unknown"


def test_a_shard_that_only_one_run_read_is_followed_to_its_source(history, answers):
    def pipeline(parts):
        shards = [file(f"/data/shards/{part}.jsonl", f"shard {part}") for part in parts]
        history.add("prepare", [file(f"/data/raw/{part}.csv", part) for part in parts], shards)
        return history.add("train", shards)

    before = pipeline("ab")
    pipeline("d")
    topped_up = history.add("train", [file(f"/data/shards/{part}.jsonl", f"shard {part}") for part in "abd"])
    assert history.compared(before, topped_up)["cause"]["name"] == "pvc://data/raw/d.csv"
    for pair in ((before, topped_up), (topped_up, before)):
        text = str(answers.compare(*pair))
        assert "which both runs read" in text and "raw/d.csv" in text and "raw/a.csv" not in text
    remade = history.compared(before, pipeline("abc"))
    assert remade["cause"]["name"] == "pvc://data/raw/c.csv" and remade["upstream"][0]["commonAncestor"] is None


def test_a_folder_stands_for_the_maker_of_its_weights_and_not_of_its_tokenizer(history):
    tokenizer = file("/data/out/tokenizer.json", "tokens", size=10**6)
    train = history.add("train", [], [tokenizer, file("/data/out/model.safetensors", "ours")])
    for folder in ("ours", "theirs"):
        history.download(f"{folder}/tokenizer.json", "tokens"), history.download(f"{folder}/model.safetensors", folder)
    assert history.compared("ours", train)["a"]["id"] == train
    with pytest.raises(LineageError, match="no recorded run wrote"):
        history.compared("theirs", train)


@pytest.mark.parametrize(
    ("name", "before", "after", "is_cause"),
    [
        ("train.py", "fit()\n", "# Fits it.\n\nfit()\n", False),
        ("train.py", "fit()\n", "# fit()\n", True),
        ("train.py", "fit('***')\n", "# Fits it.\nfit('***')\n", True),
        ("train.c", "fit();\n", "#define FAST\nfit();\n", True),
        ("a.yaml", "a: 1\nb: 2\n", "b: 2 # Two.\na: 1\n", False),
        ("a.yaml", "run_name: one\nout: /data/out-0\n", "run_name: two\nout: /data/out-1\n", False),
        ("a.yaml", "out: /data/out-0\nrate: 1\n", "out: /data/out-1\nrate: 2\n", True),
    ],
)
def test_comments_labels_and_output_paths_do_not_outrank_a_seed(history, name, before, after, is_cause):
    runs = []
    for number, text in enumerate((before, after)):
        read, model = file(f"/data/{name}", text), file(f"/data/out-{number}/model.pt", text)
        fields = {"command": ["train", f"--run-name=try-{number}"], "environment": {"SEED": str(number)}}
        runs.append(history.add("train", [read], [model], **fields))
        history.store.snapshots.add(runs[-1], {read.sha256: text})
    answer = history.compared(*runs)
    assert answer["cause"]["name"] in ((read.uri, "rate") if is_cause else ("SEED",))
    assert read.uri in [it["name"] for it in answer["differences"]]


def test_arguments_are_not_the_same_where_a_script_or_what_it_ran_differs(history):
    def training(seed):
        return ["python", "train.py", f"--seed={seed}"]

    launched = [history.add("train", command=["sh", "-c", "make train"], programs=[training(seed)]) for seed in (1, 2)]
    assert history.compared(*launched)["cause"]["name"] == "--seed"
    script = "sed -i 1d rows.csv && python train.py --seed=1"
    wrapped = history.add("train", command=["sh", "-c", script], programs=[training(1)])
    assert history.compared(wrapped, history.add("train", command=training(1)))["summary"]["arguments"] == "different"


@pytest.mark.parametrize(
    ("before", "verdict"), [("", "same"), ("exec", "same"), ("SEED=7", "different"), ("exec env SEED=7", "different")]
)
def test_what_a_script_puts_before_its_only_python_is_compared(history, before, verdict):
    train = ["python", "train.py"]
    wrapped = history.add("train", command=["sh", "-c", f"{before} python train.py $MORE"], programs=[train])
    assert history.compared(wrapped, history.add("train", command=train))["summary"]["arguments"] == verdict


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("bash train.sh", "same"),
        ("./train.sh", "same"),
        ("sh -c 'exec bash train.sh'", "same"),
        ("env SEED=7 sh -c 'python train.py $MORE'", "different"),
        ("env SEED=7 bash train.sh", "different"),
        ("""sh -c 'sh -c "SEED=7 python train.py $MORE"'""", "different"),
        ("sh -c 'python train.py $MORE' sh 7", "different"),
        ("bash train.sh 7", "different"),
        ("make SEED=7", "different"),
    ],
)
def test_what_a_wrapper_was_given_is_compared(history, command, verdict):
    train = ["python", "train.py"]
    wrapped = history.add("train", command=shlex.split(command), programs=[train])
    assert history.compared(wrapped, history.add("train", command=train))["summary"]["arguments"] == verdict


@pytest.mark.parametrize("programs", [[], [["python", "train.py"]]])
def test_arguments_are_unknown_where_a_script_ran_and_no_program_is_listed(history, programs):
    one = history.add("train", command=["bash", "train.sh", "--a=1", "--b=2"], programs=programs)
    other = history.add("train", command=["bash", "train.sh", "--b=2", "--a=1"])
    assert history.compared(one, other)["summary"]["arguments"] == "unknown"


@pytest.mark.parametrize("command", [["bash", "train.sh"], ["sh", "-c", "make train"], ["make", "train"]])
def test_arguments_are_unknown_where_only_one_record_has_what_the_command_ran(history, command):
    told, silent = (history.add("train", command=command, programs=it) for it in ([["python", "train.py"]], []))
    assert history.compared(told, silent)["summary"]["arguments"] == "unknown"
    assert history.compared(silent, told)["summary"]["arguments"] == "unknown"


def test_an_output_path_in_a_variable_is_never_the_cause(history):
    runs = (history.add("train", [], [file(f"/data/{it}/m.pt", it)], environment={"OUT": f"/data/{it}"}) for it in "ab")
    answer = history.compared(*runs)
    assert (answer["cause"], answer["summary"]["settings"]) == (None, "different")
