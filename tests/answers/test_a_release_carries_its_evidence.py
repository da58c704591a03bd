"""Signed provenance, the bill of materials and the model card, judged by cosign, CycloneDX and huggingface_hub."""

import base64
import hashlib
import json
import os
import random
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kubectl_lineage import LineageError, open_store
from kubectl_lineage.api.exports import Export
from kubectl_lineage.api.verification import verify_attestation
from kubectl_lineage.export import dsse, in_toto, model_card, signing_keys
from kubectl_lineage.model import Gap, Origin, Package, Rollup
from kubectl_lineage.store import Store
from kubectl_lineage.views.text import printable
from tests.support import records
from tests.support.history import History, content, file
from tests.support.plugin import ROOT, Plugin

HOSTILE = "<img src=x onerror=alert(1)> `a` [b](c) | **d**\n---\n# e\x1b[0m\udcff"
REVISION = "a" * 40
PEM, PLAIN = serialization.Encoding.PEM, serialization.NoEncryption()


def write_keys(folder, name, key=None, encryption=PLAIN):
    key = key or ed25519.Ed25519PrivateKey.generate()
    (folder / f"{name}.pem").write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption))
    public = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    (folder / f"{name}.pub").write_bytes(public)
    return folder / f"{name}.pem", folder / f"{name}.pub"


def on_hub(repository, name):
    return replace(file("/data/cache", repository + name), uri=f"hf://{repository}@{REVISION}/{name}")


class Release:
    """Raw data is labelled by one model, and another is fine-tuned on that. The result was downloaded as ./model."""

    def __init__(self, folder):
        self.plugin = Plugin(folder)
        self.history = history = History(self.plugin)
        raw = [file(f"/data/raw/{number}.jpg", f"image {number}") for number in range(60)]
        raw += [on_hub("datasets/org/reviews", "train.parquet"), on_hub("org/teacher", "model.safetensors")]
        origin = Origin(["apply"], None, "b" * 40, True, "git@example.com:ml/prepare.git")
        about = {"origin": origin, "gaps": [Gap("FramesLost", HOSTILE)]}
        rollups = [Rollup("pvc://data/many", "/data/many", 90_000, 10**9, "d" * 64)]
        self.prepare = history.add(
            "prepare",
            [*raw, file(f"/data/{HOSTILE}.csv", "odd")],
            [file("/data/clean.parquet", "clean")],
            run=about,
            packages=[Package("Pandas_X", "2.1+cpu")],
            rollups=rollups,
        )
        history.add("unrelated", [file("/data/other.csv", "other")], [file("/data/other.pt", "other model")])
        reads = [file("/data/clean.parquet", "clean"), file("/data/train.py", "code")]
        reads += [on_hub("org/base", name) for name in ("model.safetensors", "config.json")]
        writes = [file("/data/out/model.safetensors", "weights"), file("/data/out/config.json", "settings")]
        writes += [file("/data/out/__init__.py", None, sha256=hashlib.sha256().hexdigest(), size=0)]
        writes += [file("/data/out/train.log", "log"), file("/data/mlruns/0/run/metrics/loss", "loss")]
        writes += [file("/data/checkpoints/1.pt", "checkpoint")]
        about = {"origin": Origin(["apply"], None, "c" * 40, False), "metrics": {"accuracy": 0.9, HOSTILE: 1.0}}
        self.train = history.add("train", reads, writes, run=about, packages=[Package("torch", "2.9", edited=True)])
        for name, word in (("model.safetensors", "weights"), ("config.json", "settings"), ("train.log", "log")):
            history.download(f"model/{name}", word)
        self.model = self.plugin.cwd / "model"
        (self.model / "__init__.py").touch()
        store = open_store(self.plugin.store)
        store.tag("pvc://data/raw/", "licence=cc-by-nc-4.0", reason="Internal matter")
        store.tag(self.model, "license=mit", "release=<b>v3")
        self.key, self.public_key = write_keys(self.plugin.cwd, "key")
        self.envelope = self.plugin.cwd / "model.dsse.json"
        self.signing = self.plugin("export", "model", "--sign", self.key)
        self.envelope.write_text(self.signing.stdout)

    def export(self, target, form, **options):
        return Export(str(target), form, **options).text(open_store(self.plugin.store), lambda _: None)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def copy(release, tmp_path):
    return shutil.copytree(release.model, tmp_path / "copy")


def subjects(statement):
    return {subject["name"].removeprefix("pvc://data/") for subject in statement["subject"]}


def test_a_statement_is_about_the_targets_files_and_reaches_back_to_raw_data(release):
    statement = json.loads(base64.b64decode(json.loads(release.envelope.read_text())["payload"]))
    own = {"out/model.safetensors", "out/config.json", "out/__init__.py"}
    assert subjects(statement) == own == subjects(json.loads(release.export("pvc://data/out", "in-toto")))
    assert subjects(json.loads(release.export(release.train, "in-toto"))) == {*own, "checkpoints/1.pt"}
    assert subjects(json.loads(release.export(release.model / "config.json", "in-toto"))) == {"out/config.json"}

    definition = statement["predicate"]["buildDefinition"]
    found = {it.get("uri") or it["name"]: it for it in definition["resolvedDependencies"]}
    assert found["pvc://data/raw/7.jpg"]["digest"] == {"sha256": records.digest(content("image 7"))}
    assert found["pvc://data/clean.parquet"]["annotations"]["madeBy"] == release.prepare
    assert found["git+ssh://git@example.com/ml/prepare.git"]["digest"] == {"gitCommit": "b" * 40}
    assert {f"hf://org/base@{REVISION}/model.safetensors", "docker://trainer:1", "pvc://data/train.py"} < found.keys()
    assert {"pkg:pypi/torch@2.9", "pkg:pypi/pandas-x@2.1%2Bcpu"} < found.keys() and "pvc://data/other.csv" not in found
    stated = definition["internalParameters"]
    assert [(it["id"], it["complete"]) for it in stated["ancestors"]] == [(release.prepare, False)]
    assert stated["complete"] and not stated["ancestryComplete"]
    assert "model inherits licence=cc-by-nc-4.0" in release.signing.stderr


def test_an_ancestors_many_inputs_are_one_folder_whose_digest_sha256sum_gives(release, monkeypatch):
    monkeypatch.setattr(in_toto, "_MOST_LISTED", 50)
    statement = json.loads(release.export(release.model, "in-toto"))
    found = {it["name"]: it for it in statement["predicate"]["buildDefinition"]["resolvedDependencies"]}
    for number in range(60):
        release.history.download(f"raw/{number}.jpg", f"image {number}")
    script = "find . -type f | cut -c3- | LC_ALL=C sort | xargs sha256sum | sha256sum"
    digest = subprocess.check_output(script, shell=True, cwd=release.plugin.cwd / "raw", text=True).split()[0]
    assert found["pvc://data/raw/"]["digest"] == {"dirHash": digest} and "pvc://data/raw/7.jpg" not in found


def test_cosign_accepts_the_envelope_offline_and_only_for_these_bytes(release, tmp_path):
    cosign = shutil.which("cosign", path=os.pathsep.join([str(ROOT / "build/tools/cosign/bin"), os.environ["PATH"]]))
    offline = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
    if not cosign or not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs cosign (run kind/install-tools) and unshare")

    def judge(blob, key):
        flags = ["--key", key, "--signature", release.envelope, "--type", "slsaprovenance1", "--insecure-ignore-tlog"]
        command = [*offline, cosign, "verify-blob-attestation", *flags, blob]
        return subprocess.run(command, env=os.environ | {"HOME": str(tmp_path)}, capture_output=True, text=True)

    accepted = judge(release.model / "model.safetensors", release.public_key)
    assert accepted.returncode == 0 and "Verified OK" in accepted.stderr, accepted.stderr
    assert "no matching subject" in judge(release.model / "train.log", release.public_key).stderr
    assert judge(release.model / "model.safetensors", write_keys(tmp_path, "other")[1]).returncode == 1


def test_a_stranger_verifies_a_download_with_no_store(release, copy, lineage):
    flags = ["--attestation", shutil.copy(release.envelope, copy), "--public-key", release.public_key]
    (copy / "README.md").write_text("A card")
    verified = lineage("verify", copy, *flags)
    assert "Verified: 3 files." in verified.stdout and "FramesLost" in verified.stderr and "\x1b" not in verified.stderr
    (copy / "model.safetensors").write_text(content("poison!"))
    (copy / "config.json").unlink()
    (copy / "modeling.py").write_text("import os")
    answer = lineage.json("verify", copy, *flags, code=1)
    failed = {
        os.path.basename(it["name"]): it["state"] for it in answer["items"] if it["state"] not in ("ok", "absent")
    }
    assert failed == {"model.safetensors": "changed", "config.json": "missing", "modeling.py": "unrecorded"}
    assert "--public-key" in lineage("verify", copy, *flags[:2], code=1).stderr
    assert not lineage.store.exists()


def test_only_the_signed_bytes_pass_under_the_signers_key(release, copy, tmp_path):
    def verify(path, envelope=release.envelope, key=release.public_key):
        return verify_attestation(path, envelope, key)

    assert verify((copy / "model.safetensors").rename(tmp_path / "renamed.bin"))
    assert not verify(copy) and not verify(copy / "train.log")
    (tmp_path / "empty").mkdir()
    assert not verify(tmp_path / "empty")
    of_run = tmp_path / "run.json"
    of_run.write_text(release.export(release.train, None, sign=release.key))
    assert verify(release.model, of_run)  # The checkpoint was in another folder.

    envelope = json.loads(release.envelope.read_text())
    forged = base64.b64encode(base64.b64decode(envelope["payload"]).replace(b"Succeeded", b"Succeedeq")).decode()
    refusals = {
        json.dumps(envelope | {"payload": forged}): "does not match",
        json.dumps(envelope | {"signatures": []}): "does not match",
        json.dumps(envelope | {"signatures": [{"sig": "é"}, 3], "payload": [1]}): "does not match",
        json.dumps(envelope | {"payloadType": "text/plain"}): "does not hold an in-toto",
        release.export(release.model, "in-toto"): "nobody signed",
        release.envelope.read_text()[:99]: "not a DSSE envelope",
        "[" * 100_000: "not a DSSE envelope",
    }
    for text, message in refusals.items():
        of_run.write_text(text)
        with pytest.raises(LineageError, match=message):
            verify(release.model, of_run)
    with pytest.raises(LineageError, match="does not match"):
        verify(release.model, key=write_keys(tmp_path, "other")[1])
    of_run.write_bytes(json.dumps(envelope, indent=2).replace("\n", "\r\n").encode("utf-16"))
    assert verify(release.model, of_run)


def test_what_no_run_wrote_is_never_signed(release, copy):
    (copy / "notes.md").write_text("Added by hand")
    statement = json.loads(release.export(copy, "in-toto"))
    assert len(statement["subject"]) == 3 and "notes.md is left out" in json.dumps(statement)
    (copy / "model.safetensors").write_text(content("other weights"))
    with pytest.raises(LineageError, match=r"no recorded run wrote .*model\.safetensors"):
        release.export(copy, "in-toto", sign=release.key)


def test_keys_are_read_as_people_save_them_and_other_kinds_are_refused(release, tmp_path):
    text, path = release.key.read_text(), tmp_path / "saved.pem"
    variants = [f"\ufeff{text}".replace("\n", "\r\n").encode(), text.encode("utf-16"), text.replace("\n", " ").encode()]
    for variant in (*variants, f"# Release key\n{release.public_key.read_text()}{text}".encode()):
        path.write_bytes(variant)
        assert signing_keys.private_key(path).verify_key == signing_keys.public_key(release.public_key)
    path.write_text(text[:60])
    curve, its_public_key = write_keys(tmp_path, "curve", ec.generate_private_key(ec.SECP256R1()))
    locked, _ = write_keys(tmp_path, "locked", encryption=serialization.BestAvailableEncryption(b"word"))
    refusals = {curve: "another algorithm", locked: "is encrypted", release.public_key: "BEGIN PUBLIC KEY"}
    refusals |= {path: "damaged", release.envelope: "not in PEM", tmp_path: "cannot read", text: "in place of its file"}
    for key, message in refusals.items():
        with pytest.raises(LineageError, match=message) as refusal:
            signing_keys.private_key(key)
        assert text.split("\n")[1][-20:] not in f"{refusal.value} {refusal.value.hint}"
    for key in (its_public_key, release.key):
        with pytest.raises(LineageError, match="not an Ed25519 public key"):
            signing_keys.public_key(key)


def damaged(content, dice):
    at = dice.randrange(len(content))
    return content[:at] + dice.choice([b"", b"-", b'"', b"{", b"\xff", b"\0", b"A"]) + content[at + dice.randrange(4) :]


def test_a_damaged_key_or_envelope_is_refused_or_means_what_it_meant(release, tmp_path):
    dice, path, key = random.Random(1), tmp_path / "damaged", signing_keys.public_key(release.public_key)
    payload = dsse.signed_payload(release.envelope, in_toto.PAYLOAD_TYPE, key)
    assert signing_keys.private_key(release.key).verify_key == key and in_toto.claims(payload, "").run == release.train
    for _ in range(200):
        path.write_bytes(damaged(release.envelope.read_bytes(), dice))
        with suppress(LineageError):
            assert dsse.signed_payload(path, in_toto.PAYLOAD_TYPE, key) in (None, payload)
        for original, read in ((release.key, signing_keys.private_key), (release.public_key, signing_keys.public_key)):
            path.write_bytes(damaged(original.read_bytes(), dice))
            with suppress(LineageError):
                assert len(bytes(read(path))) == 32


ODD = st.sampled_from([None, True, -1, 1.5, "", "%ff", [], [None], {}, {"sha256": []}, {"size": "1"}])


@settings(max_examples=100, derandomize=True)
@given(st.dictionaries(st.sampled_from(["name", "uri", "digest", "annotations"]), ODD) | ODD, ODD)
def test_odd_values_in_a_signed_statement_hide_no_good_subject(subject, predicate):
    good = {"name": "model.pt", "digest": {"sha256": "A" * 64}}
    statement = {"_type": "https://in-toto.io/Statement/v1", "subject": [subject, good], "predicate": predicate}
    *_, last = in_toto.claims(json.dumps(statement).encode(), "").subjects
    assert (last.uri, last.sha256) == ("model.pt", "a" * 64)


def test_the_bill_of_materials_is_valid_folded_and_states_its_gaps(release):
    text = release.plugin("export", "model", "--format", "cyclonedx").stdout
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    for document in (text, release.export(release.prepare, "cyclonedx")):
        assert validator.validate_str(document) is None
    bom = json.loads(text)
    model, parts = bom["metadata"]["component"], {part["name"]: part for part in bom["components"]}
    assert (model["type"], len(model["components"])) == ("machine-learning-model", 3)
    assert parts["org/base"]["purl"] == f"pkg:huggingface/org/base@{REVISION}"
    kinds = [parts[name]["type"] for name in ("org/reviews", "pvc://data/raw/", "trainer:1", "torch")]
    assert kinds == ["data", "data", "container", "library"] and len(parts) < 20
    needs = {it["ref"]: it["dependsOn"] for it in bom["dependencies"]}
    clean, raw = (parts[f"pvc://data/{name}"]["bom-ref"] for name in ("clean.parquet", "raw/"))
    assert clean in needs[model["bom-ref"]] and raw in needs[clean] and raw not in needs[model["bom-ref"]]
    assert {ref for refs in needs.values() for ref in refs} == {part["bom-ref"] for part in bom["components"]}
    assert bom["compositions"][0]["aggregate"] == "incomplete"
    limits = " ".join(model["modelCard"]["considerations"]["technicalLimitations"])
    assert "FramesLost" in limits and "pvc://data/many" in limits
    licences = [part["licenses"] for part in (model, parts["pvc://data/raw/"])]
    assert licences == [[{"license": {"name": "mit"}}], [{"license": {"name": "cc-by-nc-4.0"}}]]
    inherited = {"name": "kubectl-lineage:inheritedTag", "value": "licence=cc-by-nc-4.0 from pvc://data/raw/"}
    assert inherited in model["properties"] and "Internal matter" not in text


def test_a_model_card_has_the_hubs_front_matter_and_no_markup_of_a_users(release, tmp_path):
    from huggingface_hub import ModelCard

    Export(str(release.model), "model-card").text(open_store(release.plugin.store), print, tmp_path / "README.md")
    card = ModelCard((tmp_path / "README.md").read_text())
    assert (card.data.base_model, card.data.datasets) == (["org/base"], ["org/reviews"])
    assert "## Provenance" in card.text and "`pvc://data/raw/`, 60 files" in card.text and "org/teacher" in card.text
    assert "record is incomplete" in card.text and "FramesLost" in card.text and "with uncommitted changes" in card.text
    assert card.data.license == "mit" and "`licence=cc-by-nc-4.0`, inherited from `pvc://data/raw/`" in card.text
    assert "license:" not in release.export(release.prepare, "model-card")
    spans = [span for block in MarkdownIt("commonmark").parse(card.text) for span in block.children or ()]
    assert {span.type for span in spans if "<" in span.content} == {"code_inline"}


@settings(max_examples=100)
@given(st.text("`\\ |*<>[]&#\n\ra", min_size=1).filter(str.strip))
def test_any_text_stays_text_in_a_card(words):
    (span,) = MarkdownIt("commonmark").parseInline(model_card._code(words))[0].children
    assert (span.type, span.content.strip()) == ("code_inline", printable(words).strip())


def test_verify_warns_of_what_a_crashed_run_or_attempt_left(history):
    history.add("crashed", [], [file("/data/half.pt", "half")], run={"status": "Failed"}, exit_code=137)
    verified = history.plugin("verify", history.download("half.pt", "half"))
    assert "Warning: written by a run whose status is Failed: job/crashed" in verified.stderr
    attempts = [records.task("first", exit_code=1, outputs=[file("/data/a.pt", "first")])]
    attempts += [records.task("second", outputs=[file("/data/b.pt", "other")])]
    history.add("retried", tasks=attempts)
    store = open_store(history.plugin.store)
    first, second = (store.verify(history.plugin.cwd / history.download(it, it)) for it in ("first", "other"))
    assert "exited with 1" in first.to_dict()["warnings"][0] and not second.warnings


def test_one_archive_carries_a_whole_history_to_an_outsider(lineage, tmp_path):
    steps = {"prepare": ("raw", "clean"), "unrelated": ("raw", "other"), "train": ("clean", "model")}
    for at, (name, (source, product)) in zip((0, 20, 40), steps.items(), strict=True):
        files = [
            records.read(f"/data/{source}", content(source), at + 1, modified=records.moment(2)),
            records.wrote(f"/data/{product}", content(product), at + 2),
        ]
        frames = records.frames([records.start(at, name), *files, records.end(at=at + 10)], pod=name)
        skeleton = records.run(name, [records.task(name)], started=records.moment(at))
        records.ingest(Store.open(lineage.store), skeleton, frames)
    outsider = Plugin(tmp_path / "outsider")
    (outsider.cwd / "history").write_text(lineage("export", "pvc://data/model", "--ancestors").stdout)
    outsider("ingest", "history")
    ours, theirs = open_store(lineage.store), open_store(outsider.store)
    assert [run["workload"]["name"] for run in theirs.runs().to_dict()["items"]] == ["train", "prepare"]
    assert theirs.trace("pvc://data/model").to_dict() == ours.trace("pvc://data/model").to_dict()
    ours.tag("pvc://data/raw", "recalled")
    assert "recalled" in ours.export("pvc://data/model", ancestors=True)
    for form, lines in (("csv", 5), ("openlineage", 4)):
        assert len(Export("pvc://data/model", form, ancestors=True).text(ours, print).splitlines()) == lines
