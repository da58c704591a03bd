"""Made-up secrets, in every place where users put real ones. Each is named for its place."""

import json
import re
import subprocess
from urllib.parse import quote

from tests.support.cluster import job

PLANTED = re.compile(rb"(?i)Pl4nted([A-Za-z]+?)0123456789")


def secret(place):
    return f"Pl4nted{place}0123456789abcdef"


ARGUMENTS = [
    *("--hf-token", secret("Flag"), f"--password={secret('Assigned')}", f"trainer.api_key={secret('Hydra')}"),
    f"--database=postgresql://user:{secret('Userinfo')}@db/runs",
    f"--data=https://bucket.example/rows?X-Amz-Signature={secret('Presigned')}&part=1",
    f"--callback=https://app.example/done#access_token={secret('Fragment')}",
    *("--header", f"Authorization: Bearer {secret('Header')}", "--config", json.dumps({"secret": secret("Json")})),
    *("--seat=$(LICENCE)", "$(WANDB_API_KEY)"),
]
# In lower case, only its variable gives it away. URLs spell its other characters differently.
ESCAPED = f"{secret('Escaped').lower()}+/=="
ENVIRONMENT = {
    "WANDB_API_KEY": secret("Variable"),
    "PIP_INDEX_URL": f"https://{secret('Index')}@packages.example/simple",
    "EXTRA_ARGUMENTS": f"--lr 0.1 --token {secret('Nested')}",
    "HUB": f"hf_{secret('Shape')}",
    "FEED_PASSWORD": ESCAPED,
    "SHARE_TOKEN": secret("Copy").lower(),
}
FROM_SECRET = {"HF": secret("EnvFrom"), "licence": secret("KeyRef")}
FETCHED = [
    f"rows.csv?token={secret('Query')}&part=1",
    f"signed.csv?X-Amz-Credential={secret('Credential')}&X-Amz-Signature={secret('Signature')}",
    f"shared/{secret('Path')}/rows.csv",
    f"session.csv;jsessionid={secret('Session')}",
    f"matrix.csv;token={secret('Matrix').lower()}",
    f"token={secret('Segment').lower()}/rows.csv",
    f"token/{secret('Introduced').lower()}/rows.csv",
    f"bare.csv?{secret('BareQuery')}",
    f"next.csv?next={quote('https://other.example/?key=' + secret('Inner'), safe='')}",
    f"redirect/{secret('Redirected')}.csv",
]
TRAINING = f"""
import json, os, urllib.parse, urllib.request
from mlflow.tracking._tracking_service.client import IS_A_STAND_IN, TrackingServiceClient

API_KEY = "{secret("Literal")}"  # It was {secret("CodeComment")} before.
server, name = os.environ["FILES"], os.environ["NAME"]
for settings in ("settings.yaml", "settings.json", "settings.toml", "short.yaml", ".env", "token.txt"):
    open(f"{{os.path.dirname(__file__)}}/{{settings}}").read()
copies = [urllib.parse.quote(os.environ[each], safe="") + "/rows.csv" for each in ("SHARE_TOKEN", "FEED_PASSWORD")]
for path in json.load(open(os.environ["DATA"] + "/addresses.bin")) + copies:
    headers = {{"Authorization": "Bearer " + API_KEY, "Cookie": "id=" + API_KEY}}
    urllib.request.urlopen(urllib.request.Request(f"http://{{server}}/{{path}}", headers=headers)).read()
for number, address in enumerate(json.load(open(os.environ["DATA"] + "/trackers.bin"))):
    TrackingServiceClient(address).log_metric(f"run-{{number}}", "loss", 0.25)
TrackingServiceClient("").log_metric("run", "loss of " + os.environ["SHARE_TOKEN"], 0.5)
os.makedirs(folder := f"{{os.environ['DATA']}}/{{name}}")
json.dump({{"accuracy": 0.5, "api_key": API_KEY, API_KEY: 1}}, open(f"{{folder}}/metrics.json", "w"))
json.dump({{"recall": 0.5}}, open(f"{{folder}}/{{os.environ['SHARE_TOKEN']}}-results.json", "w"))
open(f"{{folder}}/page?token={{API_KEY}}", "w").write("page")
open(f"{{folder}}/model", "w").write(name + str(os.path.exists("/mounted/HF") and len(open("/mounted/HF").read())))
"""
# Stands in for MLflow, which would call the made-up addresses. The hook finds it by its name.
TRACKER = """
IS_A_STAND_IN = True

class TrackingServiceClient:
    def __init__(self, tracking_uri): self.tracking_uri = tracking_uri
    def create_run(self): pass
    def log_batch(self): pass
    def log_metric(self, run_id, key, value): pass
"""
SERVER = f"""
import http.server

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(302 if self.path.startswith("/redirect/") else 200)
        self.send_header("Location", "/moved.csv?sig={secret("Location")}")
        self.send_header("Set-Cookie", "id={secret("SetCookie")}")
        self.send_header("Content-Disposition", "attachment; filename={secret("Disposition")}.csv")
        self.send_header("Content-Length", "4000")
        self.end_headers()
        self.wfile.write(b"1,2\\n" * 1000)

if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
"""
SETTINGS = {
    "settings.yaml": f"rate: 0.1\nwandb:\n  api_key: {secret('Yaml')}\nstore: s3://me:{secret('YamlUrl')}@host/b\n",
    "settings.json": json.dumps({"rate": 0.1, "auth": {"client_secret": secret("JsonFile")}}),
    "settings.toml": f'rate = 0.1\n[credentials]\nvalue = "{secret("Toml")}"\n',
    "short.yaml": f"password: hunter2\nnote: {secret('BesideShort')}\n",
    ".env": f"TOKEN={secret('DotEnv')}\n",
    "token.txt": secret("TokenFile"),
}
TRACKERS = [
    f"https://me:{secret('TrackerUser')}@mlflow.example",
    f"https://me:a/b{secret('TrackerSlash')}@mlflow.example",
    f"https://mlflow.example/?token={secret('TrackerQuery')}",
    f"https://mlflow.example/{secret('TrackerPath')}",
]
REMOTE = f"https://oauth2:{secret('Remote')}@git.example/team/model.git?private_token={secret('RemoteQuery')}"
PROJECT = {
    "train.py": TRAINING,
    "mlflow/__init__.py": "",  # Without it an installed MLflow would win.
    "mlflow/tracking/_tracking_service/client.py": TRACKER,
    **SETTINGS,
}
DATA = {"addresses.bin": json.dumps(FETCHED), "trackers.bin": json.dumps(TRACKERS)}
CLONE = {".git/HEAD": "a" * 40, ".git/config": f'[remote "origin"]\n\turl = {REMOTE}\n'}


def manifest(name):
    variables = ENVIRONMENT | {"NAME": name, "DATA": "/data", "FILES": "files:8000"}
    variables = [{"name": variable, "value": value} for variable, value in variables.items()]
    variables.append({"name": "LICENCE", "valueFrom": {"secretKeyRef": {"name": "mine", "key": "licence"}}})
    sources = [{"secretRef": {"name": "mine"}, "prefix": "MINE_"}, {"configMapRef": {"name": "variables"}}]
    container = {"args": ARGUMENTS, "env": variables, "envFrom": sources}
    script = "import runpy, sys; open('/settings/mounted.yaml').read(); sys.path[0] = '/data/code';"
    script += f"runpy.run_path('/data/code/train.py'); password = '{secret('Inline')}'"
    workload = job(name, script, claims=["data"], container=container)
    workload["metadata"]["annotations"] = {"example.com/api-token": secret("Annotation")}
    workload["metadata"]["labels"] = {"api-key": secret("Label")}
    pod = workload["spec"]["template"]["spec"]
    pod["volumes"] += [
        {"name": "mine", "secret": {"secretName": "mine"}},
        {"name": "map", "configMap": {"name": "map"}},
    ]
    pod["containers"][0]["volumeMounts"] += [
        {"name": "mine", "mountPath": "/mounted"},
        {"name": "map", "mountPath": "/settings"},
    ]
    mounted = {"mounted.yaml": f"rate: 0.2\ntoken: {secret('MountedMap')}\n", "token": secret("MapKey")}
    others = [
        {"kind": "Secret", "metadata": {"name": "mine"}, "stringData": FROM_SECRET},
        {"kind": "ConfigMap", "metadata": {"name": "map"}, "data": mounted},
        {"kind": "ConfigMap", "metadata": {"name": "variables"}, "data": {"DB_PASSWORD": secret("MapVariable")}},
    ]
    documents = [json.dumps({"apiVersion": "v1", **each}) for each in others] + [json.dumps(workload, indent=1)]
    return "\n---\n".join([f"# export HF_TOKEN={secret('Comment')}", *documents]) + "\n"


def project_in(folder):
    """A git tree with secrets in its commit, its remote and its uncommitted change."""
    for name, text in (PROJECT | DATA).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["remote", "add", "origin", REMOTE], ["add", "."], ["commit", "-m", secret("Message")]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    (folder / "train.py").write_text(f'{TRAINING}HUB_TOKEN = "{secret("Uncommitted")}"\n')
