"""Each parser gives the right result for good input, and for damaged input a result or a LineageError."""

import base64
import hashlib
import json
import os
import random
from contextlib import suppress

import pytest
from nacl.signing import SigningKey

from kubectl_lineage import LineageError, verify_attestation
from kubectl_lineage.answers.check.policy import Policy
from kubectl_lineage.answers.check.policy_file import read_policy
from kubectl_lineage.answers.compare.arguments import aligned, options_of
from kubectl_lineage.answers.compare.contents import settings_in
from kubectl_lineage.export import dsse, in_toto
from tests.support.history import file

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 200))
NOISE = [*"\"'\\/*?[]{}:,=@#%&!|<>-. \t\n\r\0\ufeffé\udcff\u2028", "***", "..", "://", "9" * 30, "x" * 300]


def damaged(text, rounds=ROUNDS):
    """Copies with noise put in, and with stretches cut out or doubled."""
    rng = random.Random(text)
    for _ in range(rounds):
        result = text
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(result))
            end = start + rng.choice([0, 0, 1, 4, 30])
            filling = rng.choice([rng.choice(NOISE), rng.choice(NOISE), "", result[start:end] * 2])
            result = result[:start] + filling + result[end:]
        yield result


def test_a_policy_gives_its_rules_or_names_the_line_at_fault(tmp_path):
    path = tmp_path / "policy"
    as_yaml = "version: 1\nnot-tagged: &tags [recalled, a=b]\nonly-from:\n  - s3://data/ # Ours.\nclean-code: true\n"
    as_json = json.dumps({"not-tagged": ["recalled", "a=b"], "only-from": "s3://data/", "clean-code": True})

    def rules_in(text):
        path.write_text(text, errors="surrogateescape")
        return list(map(str, Policy(read_policy(path)).rules))

    for good in (as_yaml, as_json):
        assert rules_in(good) == ["not-tagged recalled", "not-tagged a=b", "only-from s3://data/", "clean-code"]
        for text in damaged(good):
            try:
                rules_in(text)
            except LineageError as error:
                assert "policy, line " in str(error), text


def test_a_target_means_its_run_or_is_refused(history, answers):
    raw, model = file("/data/raw.csv", "raw"), file("/data/out/model.pt", "model")
    run = history.add("train", [raw], [model])
    answers.tag(model.uri, "release=v1")
    words = [model.uri, model.path, "out/model.pt", "pvc://data/out/mo*", f"sha256:{model.sha256[:8]}", "job/train"]
    words += [f"run/{run}", "tag:release=v1", history.download("copy.pt", "model")]
    assert [answers.trace(word).run_ids for word in words] == [[run]] * len(words)
    for good in [*words, "hf://org/name@1110a24/config.json", "https://me:pw@host:80/a.csv?token=1"]:
        for word in damaged(good, ROUNDS // 10):
            if word.startswith(("/", "..", ".")) and os.path.isdir(word):
                continue  # It would be hashed.
            with suppress(LineageError):
                assert answers.trace(word).run_ids in ([run], []), word
            with suppress(LineageError):
                str(answers.check(model.uri, not_from=word, only_from=word))


@pytest.mark.parametrize("word", ["a\0", "s3://a/\ud800"])
def test_what_only_python_can_pass_is_refused(history, answers, word):
    run = history.add("train")
    questions = [answers.show, answers.trace, answers.tags, lambda word: answers.check(run, policy=word)]
    for ask in (*questions, lambda word: answers.tag(run, f"a={word}")):
        with pytest.raises(LineageError, match="NUL or half a character"):
            ask(word)
    with pytest.raises(LineageError, match="invalid depth"):
        answers.trace(run, depth=-1)


def test_a_tag_that_is_accepted_is_found_and_can_be_removed(history, answers, recwarn):
    run = history.add("train")
    accepted = set()
    for word in ["team/licence=cc-by 4.0", *damaged("team/licence=cc-by 4.0", ROUNDS // 4)]:
        try:
            (added,) = answers.tag(run, word)
        except LineageError:
            continue
        accepted.add((added["key"], added["value"]))
        assert answers.runs(tag=added["key"]).ids == [run] and len(str(answers.tags(run)).splitlines()) == 2, word
        answers.tag(run, remove=added["key"])
        assert not answers.tags().rows(), word
    assert ("team/licence", "cc-by 4.0") in accepted


@pytest.mark.parametrize(
    ("name", "good"),
    [
        ("a.json", '{"net": {"rate": 1e-3, "sizes": [1, 2], "name": "b"}}'),
        ("a.yaml", '%YAML 1.1\n---\nnet:\n  <<: &base {rate: 1e-3}\n  sizes: [1, 2]\n  name: !!str "\\x62"\n'),
        ("a.toml", '[net]\nrate = 1e-3\nsizes = [1, 2]\nname = "\\u0062"\n'),
        ("a.ini", "[net]\nrate = 1e-3\nsizes: [1, 2]\n; A comment.\nname = b\n"),
    ],
)
def test_configuration_gives_printable_settings_or_none(name, good):
    assert settings_in(name, good) == {"net.rate": "1e-3", "net.sizes": "[1, 2]", "net.name": "b"}
    for text in damaged(good):
        json.dumps(settings_in(name, text), ensure_ascii=False).encode()


def test_a_changed_command_line_is_never_taken_for_the_same():
    line = "torchrun --nproc 2 train.py in.csv --lr 0.1 --seed=3 --fp16 -- out/"
    options = {"nproc": "2", "lr": "0.1", "seed": "3", "fp16": "true"}
    assert options_of(line.split()) == options_of(["sh", "-c", line]) == options
    changes = [it for it in aligned(line.split(), line.replace("0.1", "0.2").split()) if it.a != it.b]
    assert changes == [("--lr", ["0.1"], ["0.2"])]
    for text in damaged(line, 2 * ROUNDS):
        for good, bad in ((line.split(" "), text.split(" ")), (["sh", "-c", line], ["sh", "-c", text])):
            options_of(bad)
            assert all(it.a == it.b for it in aligned(bad, bad)), bad
            is_respelled = sorted(text.replace("=", " ").split()) == sorted(line.replace("=", " ").split())
            assert is_respelled or any(it.a != it.b for it in aligned(good, bad)), bad


def test_no_damaged_attestation_passes_other_bytes(tmp_path):
    key, envelope, public_key = SigningKey(bytes(32)), tmp_path / "envelope.json", tmp_path / "key.pub"
    der = bytes.fromhex("302a300506032b6570032100") + bytes(key.verify_key)
    public_key.write_text(f"-----BEGIN PUBLIC KEY-----\n{base64.b64encode(der).decode()}\n-----END PUBLIC KEY-----\n")
    for folder in ("good", "other"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.pt").write_text(folder)
    subject = {"uri": "s3://a/model.pt", "digest": {"sha256": hashlib.sha256(b"good").hexdigest()}}
    statement = json.dumps({"_type": "https://in-toto.io/Statement/v1", "subject": [subject]})

    def signed(text):
        return json.dumps(dsse.envelope(text.encode(errors="surrogateescape"), in_toto.PAYLOAD_TYPE, key))

    def passes(text, folder):
        envelope.write_text(text, errors="surrogateescape")
        with suppress(LineageError):
            result = verify_attestation(tmp_path / folder, envelope, public_key)
            assert str(result) and result.to_dict()["verified"] == bool(result)
            return bool(result)
        return False

    assert passes(signed(statement), "good")
    for text in (*damaged(signed(statement), ROUNDS // 2), *map(signed, damaged(statement, ROUNDS // 2))):
        assert not passes(text, "other"), text
