import codecs
import functools
import http.server
import json
import re
import subprocess
import threading

import pytest

from kubectl_lineage.errors import LineageError
from kubectl_lineage.manifest.rewrite.support_objects import MOST_APPLIED_BYTES, split_for_apply
from kubectl_lineage.shim import shim_files
from tests.cluster.stored import shown
from tests.support.cluster import eventually, job
from tests.support.manifests import JOB, as_kubectl_reads, is_subsequence, read, spliced

BOMB = JOB + "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


def write(lineage, files):
    for name, text in files.items():
        (lineage.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (lineage.cwd / name).write_text(text)


def names_in(result):
    return re.findall(r'^\+.*"workload":"batch/v1 Job ([^"]*)"', result.stdout.replace('\\"', '"'), re.MULTILINE)


def test_the_diff_is_a_patch_that_gives_the_rewrite(lineage):
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n---\n{JOB}        env: []\n---\n{JOB}"
    write(lineage, {"train.yaml": text})
    diff = lineage("diff", "-f", "train.yaml")
    assert diff.stderr == ""
    assert [line for line in diff.stdout.splitlines()[2:] if line.startswith("-")] == ["-        env: []"]
    subprocess.run(["git", "apply", "-p0", "-"], input=diff.stdout, text=True, cwd=lineage.cwd, check=True)
    patched = (lineage.cwd / "train.yaml").read_text()
    assert patched.count("LINEAGE_RECORDER") == 2
    assert spliced(patched)[0] == patched
    assert lineage("diff", "-f", "train.yaml").stdout == ""


def test_the_diff_shows_no_secret_and_no_terminal_control(lineage):
    secret = "apiVersion: v1\nkind: Secret\nstringData: {a: hunter2}\n---\n"
    text = JOB + '        args: ["\u202e", --token, hunter2]\n        env: [{name: HF_TOKEN, value: hunter2}]\n'
    plain = lineage("diff", "-f", "-", stdin=secret + json.dumps(read(text).workloads[0]) + "\n---\n" + text).stdout
    assert "hunter2" not in plain
    assert plain.count("***") == 8
    assert plain.isascii()
    assert "\x1b[32m+" in lineage("diff", "-f", "-", "--color=always", stdin=text).stdout
    assert "hunter2" in lineage("prepare", "-f", "-", stdin=text).stdout


def test_the_items_of_a_typed_list_need_no_kind(lineage):
    items = [{"metadata": {"name": name}, "spec": job(name, "")["spec"]} for name in "ab"]
    text = json.dumps({"apiVersion": "batch/v1", "kind": "JobList", "items": items}, indent=1)
    assert names_in(lineage("diff", "-f", "-", stdin=text)) == ["a", "b"]


def test_files_that_were_joined_may_each_have_a_byte_order_mark(lineage):
    joined = "---\n".join(["\ufeff" + JOB] * 2)
    assert len(names_in(lineage("diff", "-f", "-", stdin=joined))) == 2
    assert is_subsequence(joined, lineage("prepare", "-f", "-", stdin=joined).stdout)


def test_files_are_found_as_kubectl_finds_them(lineage):
    files = ["d/b.yaml", "d/.a.yml", "d/c.json", "d/skipped.YAML", "d/notes.txt", "d/bb/deep.yaml", "x,y.conf"]
    write(lineage, {name: json.dumps(job(name, "")) for name in files})
    assert names_in(lineage("diff", "-f", "d")) == ["d/.a.yml", "d/b.yaml", "d/c.json"]
    assert names_in(lineage("diff", "-Rf", "d")) == ["d/.a.yml", "d/b.yaml", "d/bb/deep.yaml", "d/c.json"]
    found = lineage("diff", "-f", '"x,y.conf",d/*.y*ml', "--filename=-", stdin=JOB)
    assert names_in(found) == ["x,y.conf", "d/.a.yml", "d/b.yaml", "train"]


def test_a_url_is_read_and_its_signature_is_never_shown(lineage):
    write(lineage, {"train.yaml": JOB})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lineage.cwd)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, direct = f"http://127.0.0.1:{server.server_port}", {"no_proxy": "127.0.0.1"}
        found = lineage("diff", "-f", f"{url}/train.yaml?sig=hunter2", env=direct)
        missing = lineage("diff", "-f", f"{url}/absent.yaml?sig=hunter2", env=direct, code=1)
        server.shutdown()
    assert names_in(found) == ["train"]
    assert "404" in missing.stderr
    assert "hunter2" not in found.stdout + missing.stderr


def test_kustomizations_and_generated_jobs_need_kubectl_but_no_cluster(lineage, cluster):
    write(lineage, {"k/job.yaml": JOB, "k/kustomization.yaml": "namePrefix: big-\nresources: [job.yaml]\n"})
    path = {"PATH": cluster.path}
    assert names_in(lineage("diff", "-k", "k", env=path)) == ["big-train"]
    assert names_in(lineage("diff", "job", "made", "--image", "a:1", "--", "train", "-f", env=path)) == ["made"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "  a: [\n", "train.yaml, line 13: "),
        (JOB + "\tenv: []\n", "line 12: a tab is used for indentation"),
        (JOB + "a: *absent\n", "line 12: the alias *absent has no anchor"),
        (JOB + "a: &a [*a]\n", "contains itself"),
        (JOB + "a: {{ .Values.a }}\n", "a list or mapping is used as a key"),
        (JOB + "---\nkind: Job\n", "line 13: this object has no apiVersion"),
        (JOB + " a: b\n", "line 12: this does not continue what comes before it"),
        ("just some text\n", "not a Kubernetes object"),
        (BOMB, "aliases expand to more than the limit of 3 MiB"),
        (JOB + "a: " + "[" * 100_000, "nested more than 100 deep"),
        ('{"a":' * 100_000, "nested more than 100 deep"),
        ("#" * (17 << 20), "larger than the limit of 16 MiB"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_input_is_refused_with_its_cause_and_a_next_step(text, message):
    with pytest.raises(LineageError, match=re.escape(message)) as refusal:
        read(text)
    assert len(str(refusal.value).splitlines()) == len(refusal.value.hint.splitlines()) == 1


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        (f"```yaml\n{JOB}```\n", "Markdown"),
        (JOB.replace(": ", ":\xa0", 1), "no-break spaces"),
        (f"// Training\n{json.dumps(job('a', ''), indent=2)}", "starts with //"),
        (JOB + "a: {{ .Values.a }}\n", "template"),
        (JOB.replace("spec:", "{{- if .Values.train }}\nspec:", 1), "template"),
        (f"{JOB}---\n{JOB}".replace("\n", "\r"), "line ends"),
        (f"note: |\n  // a:\xa0{{{{\n{JOB} a: b\n".replace("\n", "\r\n"), "Check its indentation"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_slip_in_pasting_or_saving_is_named_only_near_the_fault(text, cure):
    with pytest.raises(LineageError) as refusal:
        read(text)
    assert cure in refusal.value.hint


def test_a_whole_number_that_json_spells_with_a_point_counts_as_one():
    whole, with_points = (job("a", "", parallelism=number, completions=number) for number in (4, 4.0))
    assert json.dumps(spliced(json.dumps(with_points))[1]) == json.dumps(spliced(json.dumps(whole))[1])


def test_bad_input_gets_one_message_and_no_output(lineage):
    for text, message in ((JOB + "  a: [\n", "STDIN, line 13: "), ("# nothing\n---\n", "STDIN holds no objects")):
        result = lineage("prepare", "-f", "-", stdin=text, code=1)
        assert result.stdout == "" and message in result.stderr and len(result.stderr.splitlines()) == 2


def test_a_wrong_command_line_says_what_to_type(lineage):
    assert "does not exist" in lineage("diff", "-f", "absent.yaml", code=1).stderr
    assert "kubectl lineage diff -f FILE" in lineage("diff", "train.yaml", code=1).stderr
    assert "unknown flag: --fiel" in lineage("diff", "--fiel=train.yaml", code=1).stderr


def test_prepare_is_stable_keeps_every_byte_and_prints_no_private_key(lineage):
    content = codecs.BOM_UTF8 + b"# caf\xe9\r\n" + JOB.replace("\n", "\r\n").encode()
    prepare = functools.partial(lineage, "prepare", "-f", "-", text=False)
    first = prepare(stdin=content)
    assert first.stdout.startswith(codecs.BOM_UTF8)
    assert is_subsequence(content[3:].splitlines(keepends=True), first.stdout.splitlines(keepends=True))
    assert prepare(stdin=content).stdout == first.stdout == prepare(stdin=first.stdout).stdout
    key_file = lineage.cwd.parent / "config/kubectl-lineage/key"
    assert bytes(key_file) in first.stderr
    assert key_file.read_bytes().split()[1] not in first.stdout


def test_the_shim_comes_after_its_namespace_and_before_its_workloads(lineage, cluster):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new"}}
    inside = job("a", "") | {"metadata": {"name": "a", "namespace": "new"}}
    stream = "".join(map(json.dumps, [namespace, inside, inside, job("b", "")]))
    objects = as_kubectl_reads(cluster, lineage("prepare", "-f", "-", stdin=stream).stdout)
    shim = ["ConfigMap"] * len(split_for_apply(shim_files()))
    assert [item["kind"] for item in objects] == ["Namespace", *shim, "Job", "Job", *shim, "Job"]
    assert [item["metadata"].get("namespace") for item in objects[1 : len(shim) + 1]] == ["new"] * len(shim)


def test_each_part_of_the_shim_fits_kubectls_annotation():
    parts = split_for_apply(shim_files())
    assert {name: content for part in parts for name, content in part.items()} == shim_files()
    assert max(sum(map(len, part.values())) for part in parts) <= MOST_APPLIED_BYTES


def test_prepared_output_runs_under_plain_kubectl_apply_and_attach_reads_it(klineage, namespace):
    def apply(suspend):
        workload = job("train", "open('/tmp/model', 'w').write('weights')", suspend=suspend)
        prepared = klineage("prepare", "-f", "-", stdin=json.dumps(workload)).stdout
        return namespace.kubectl("apply", "-f", "-", stdin=prepared)

    apply(suspend=True)
    assert "job.batch/train unchanged" in apply(suspend=True)
    apply(suspend=False)
    eventually(lambda: namespace.get("job/train")["status"].get("succeeded"))
    klineage("attach", "job/train")
    record = shown(klineage)
    assert (record["gaps"], record["complete"]) == ([], True)
    assert [output["path"] for output in record["tasks"][0]["outputs"]] == ["/tmp/model"]
