"""Secrets are planted wherever users put them, the whole product is run, and all that it leaves is searched."""

import base64
import contextlib
import gzip
import http.server
import json
import re
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from nacl.public import PrivateKey, SealedBox

from kubectl_lineage.api.exports import FORMATS
from kubectl_lineage.keys import decode_private_key, unseal
from pod_shim.protocol.frames import find_sealed, to_line
from tests.chaos import planted
from tests.chaos.planted import ARGUMENTS, ENVIRONMENT, PLANTED, manifest, secret
from tests.support.chart import create_traced
from tests.support.cluster import eventually, job
from tests.support.leaks import found_in, spellings, stored_by

MODEL = "pvc://data/train/model"


def opened(data, key):
    """The bytes, and all that they hold in gzip, zlib, base64, or sealed to the key."""
    data = data if isinstance(data, bytes) else data.encode(errors="surrogateescape")
    plain = [gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data]
    boxes = [box for spelling in spellings(plain[0]) for box in (spelling, *find_sealed(spelling))]
    boxes += [base64.b64decode(word) for word in re.findall(rb'"([A-Za-z0-9+/]+=+)"', plain[0]) if len(word) % 4 == 0]
    plain += filter(None, (unseal(box, [key]) for box in boxes))
    return b"\n".join(spelling for each in plain for spelling in spellings(each))


@contextlib.contextmanager
def serving(manifest_text):
    """Serves the manifest and the training's files, and keeps what is posted."""
    posted, files = [], {"__name__": "files"}
    exec(planted.SERVER, files)

    class Handler(files["Handler"]):
        def do_GET(self):
            return self.do_POST() if "train.yaml" in self.path else super().do_GET()

        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(manifest_text.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", posted
        server.shutdown()


def spy_on_programs(plugin, folder):
    """Keeps the arguments of each kubectl and git that the plugin starts."""
    folder.mkdir()
    for program in ("kubectl", "git"):
        script = f'#!/bin/sh\necho {program} "$@" >>{folder}/calls\nPATH=${{PATH#*:}} exec {program} "$@"\n'
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)
    plugin.launcher = ["kubectl-lineage"]
    plugin.env["PATH"] = f"{folder}:{plugin.env['PATH']}"
    return folder / "calls"


@pytest.fixture
def namespace(release):
    """With the training's code on a volume, and a server for it to fetch from."""
    namespace = release.team
    code = {f"code/{name}": text for name, text in (planted.PROJECT | planted.CLONE).items()}
    namespace.claim("data", code | planted.DATA | {"server.py": planted.SERVER})
    server = job("files", ["python3", "/data/server.py"], claims=["data"], pod={"terminationGracePeriodSeconds": 0})
    server["metadata"]["annotations"] = {"kubectl-lineage/skip": "true"}
    service = {"selector": {"job-name": "files"}, "ports": [{"port": 8000}]}
    namespace.apply(server, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "files"}, "spec": service})
    proxy = f"/api/v1/namespaces/{namespace.name}/services/files:8000/proxy/rows.csv"
    eventually(lambda: namespace.kubectl("get", "--raw", proxy, check=False))
    return namespace


def questions(address, url):
    return [
        *(["diff", "-f", name] for name in ("train.yaml", "broken.yaml", url)),
        *(["show", "job/train", form] for form in ("-owide", "-oyaml")),
        ["show", "local", "-owide"],
        *(["trace", MODEL, *form] for form in ([], ["-ojson"])),
        *(["graph", f"-o{form}"] for form in ("mermaid", "dot", "html")),
        *(["export", "job/train", f"-o{form}"] for form in FORMATS),
        ["check", "job/train", "--not-tagged=hub", "--allow-image=none", "--only-from=/none", "-ojson"],
        *(["compare", "job/train", "local/model", *form] for form in ([], ["-ojson"])),
        *(["reproduce", target] for target in (MODEL, "local/model")),
        ["export", "job/train", f"--url=http://{address}/?api_key={secret('ExportUrl')}"],
        *(["runs", "-ojson"], ["logs", "job/train"], ["verify", "local/model"], ["tag"]),
    ]


def mistakes(address):
    """What was typed may be quoted in an error, or stored."""
    return [
        ["sync", f"http://me:{secret('SyncUser')}@{address}/lineage"],
        ["sync", f"nosuch://team/lineage?token={secret('SyncQuery')}"],
        ["trace", f"https://me:{secret('TargetUser')}@files.example/rows.csv?sig={secret('TargetQuery')}"],
        ["remap", "job/train", f"--mount-map=/settings=s3://me:{secret('Map')}@bucket/settings"],
        ["runs", f"--hf-token={secret('UnknownFlag')}"],
    ]


def answers_of_the_ui(plugin):
    with plugin.start("ui", "--no-open", "--port=0") as server:
        try:
            address, _, token = server.stdout.readline().strip().partition("?token=")

            def ask(question, **arguments):
                url = f"{address}api/{question}?{urlencode({'with': json.dumps(arguments)})}"
                with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"})) as response:
                    return json.load(response)["answer"]

            ids = [run["id"] for run in plugin.json("runs")["items"]]
            answers = [ask("runs"), ask("search", search="csv"), ask("compare", a=ids[0], b=ids[1])]
            answers += [ask("file", uri=MODEL), ask("models", uri="pvc://data/code/train.py")]
            for run in ids:
                sources = ask("sources", name=run)
                answers += [sources, ask("run", name=run), ask("graph", name=run)]
                answers += [ask("folder", name=run, side=side) for side in ("inputs", "outputs")]
                answers += [ask("snapshot", name=run, sha256=each["sha256"] or "") for each in sources["items"]]
            return json.dumps(answers)
        finally:
            server.terminate()


def in_the_cluster(release, namespace):
    backup = ["kubectl", "exec", "deploy/lineage-collector", "--", "kubectl-lineage", "serve", "backup"]
    ours = namespace.get("configmaps,secrets", "--selector=kubectl-lineage/component")["items"]
    traced = [pod for pod in namespace.get("pods")["items"] if "kubectl-lineage/run" in pod["metadata"]["labels"]]
    return {
        "pod logs": namespace.kubectl("logs", "--selector=kubectl-lineage/run", "--tail=-1", "--all-containers"),
        "server logs": release.home.kubectl("logs", "--selector=app.kubernetes.io/component", "--tail=-1"),
        "the collector": subprocess.check_output(backup, env=release.home.env),
        "our objects": json.dumps([each for each in ours if "lineage-shim" not in each["metadata"]["name"]]),
        "our annotation": namespace.get("job/admitted")["metadata"]["annotations"]["kubectl-lineage/origin"].join('""'),
        "our variables": " ".join(pod["spec"]["containers"][0]["env"][-1]["value"] for pod in traced),
        "events": namespace.kubectl("get", "events", "-ojson"),
    }


def test_no_log_store_remote_export_page_or_output_holds_one(release, namespace, klineage, new_machine, tmp_path):
    planted.project_in(klineage.cwd)
    calls, colleague, importer = spy_on_programs(klineage, tmp_path / "spies"), new_machine(), new_machine()
    (klineage.cwd / "train.yaml").write_text(manifest("train"))
    (klineage.cwd / "broken.yaml").write_text(f"kind: Job\napiVersion: batch/v1\npassword: [{secret('Broken')}\n")
    seen = {}

    def say(plugin, *arguments, **options):
        result = plugin(*arguments, **options)
        seen[f"{plugin.cwd.parent.name} {arguments}"] = result.stdout + result.stderr
        return result.stdout

    with serving(manifest("train")) as (address, posted), ThreadPoolExecutor(2) as pool:
        url = f"http://user:{secret('UrlUser')}@{address}/train.yaml?token={secret('UrlQuery')}"
        create_traced(namespace, "admitted", "apply", "-f-", stdin=manifest("admitted"))
        say(klineage, "apply", "-f", url, f"--token={secret('KubectlFlag')}", "--collector=none", "--require-complete")
        say(colleague, "attach", "job/train", "job/admitted", "--require-complete")
        variables = ENVIRONMENT | {"NAME": "local", "DATA": ".", "FILES": address}
        local = ["python3", "./train.py", *ARGUMENTS, ENVIRONMENT["WANDB_API_KEY"]]
        say(klineage, "run", "--name=local", "--", *local, env=variables)
        say(klineage, "tag", "job/train", f"hub=hf_{secret('TagValue')}", f"--reason=token={secret('TagReason')}")
        link = f"https://me:{secret('TagUser')}@wiki.example/{secret('TagPath')}?auth={secret('TagQuery')}"
        say(klineage, "tag", MODEL, f"report={link}", f"api-key={secret('TagKey')}", f"--reason=see {link}")
        say(klineage, "tag", f"http://files:8000/{planted.FETCHED[0]}", "licence=open", code=None)
        list(pool.map(lambda question: say(klineage, *question, code=None), questions(address, url)))
        assert [name for name, text in seen.items() if "error:" in text and "broken.yaml" not in name] == []
        list(pool.map(lambda mistake: say(klineage, *mistake, code=None), mistakes(address)))
    seen["the UI's answers"] = answers_of_the_ui(klineage)
    for plugin, target in ((klineage, "job/train"), (klineage, "local/model"), (colleague, "job/admitted")):
        say(importer, "ingest", "-", stdin=say(plugin, "export", target, "-oarchive", "--with-snapshots"))
    record = colleague.json("show", "job/train")
    say(klineage, "sync", tmp_path / "remote", "--with-snapshots")
    say(klineage, "sync", "collector", "-n", namespace.name, "--with-snapshots", "--with-local")

    seen["posted events"], seen["arguments of kubectl and git"] = b"\n".join(posted), calls.read_text()
    seen["the folder"] = b"\n".join(path.read_bytes() for path in (tmp_path / "remote").rglob("*") if path.is_file())
    seen |= {f"store of {each.cwd.parent.name}": stored_by(each) for each in (klineage, colleague, importer)}
    seen |= in_the_cluster(release, namespace)
    key = decode_private_key(base64.b64decode(namespace.get("secret/lineage-key")["data"]["private-key"]).decode(), "")
    seen = {name: opened(data, key) for name, data in seen.items()}
    leaks = {name: found for name, data in seen.items() if (found := {*PLANTED.findall(data)})}
    assert leaks == {"arguments of kubectl and git": {b"KubectlFlag"}}  # The user typed this flag for kubectl.

    # The search has seen inside each of these, and the secrets' places were recorded.
    for name in ("pod logs", "the collector", "the folder", "the UI's answers", f"store of {importer.cwd.parent.name}"):
        for harmless in (b"--password=***", b"api_key: ***", b"rows.csv?part=1", b"mlflow.example", b"accuracy"):
            assert harmless in seen[name], name
    assert b"--password=***" in seen["our annotation"] and b"--password=***" in seen["our objects"]
    assert record["origin"]["gitRemote"].startswith("https://git.example/team/model.git")
    assert "/mounted/" not in json.dumps(record["tasks"][0]["inputs"])


def test_the_search_sees_through_encodings():
    key = PrivateKey.generate()
    sealed = SealedBox(key.public_key).encrypt(zlib.compress(b"x: " + base64.b64encode(secret("Deep").encode())))
    for data in (to_line(sealed), gzip.compress(json.dumps([base64.b64encode(sealed).decode()]).encode())):
        assert found_in(opened(data, key), PLANTED) == {"Deep"}
