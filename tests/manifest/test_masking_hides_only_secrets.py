import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.manifest.masking import mask_manifest
from pod_shim.redaction import Secrets, mask_arguments, mask_text
from tests.support.manifests import JOB, read

# In the cases below, § stands for the secret.
SECRET = "s3cr3tV4lue0123456789abcdefXYZ"
SCRIPTS = [
    "train --token § --epochs 3",
    "train --token=§ --epochs 3",
    "train --api-key '§' --epochs 3",
    'train --db_password="§ and more"',
    "train --hf-token \\\n  §",
    "train -password §",
    "train --use_auth_token §",
    "train --wandb-key § logger.apiKey=§ +db.pass=§",
    "export HF_TOKEN=§; train",
    "AWS_SECRET_ACCESS_KEY=§ PGPASSWORD=§ MYSQL_PWD=§ train",
    "export HF_TOKEN=${HF_TOKEN:-§}",
    "export SECRET_KEY_BASE=§ TOKEN_GITHUB=§ API_KEY_OPENAI=§",
    "export AWS_BEARER_TOKEN_BEDROCK=§ DATA_KEY=§ MODEL_TOKEN=§",
    "export PASSWORD='a b §'",
    "export PASSWORD='first\n§'",
    "export PASSWORD=a\\ §",
    "train --opt=password=§",
    "export SSHPASS=§ DBPASS=§ ANY_NAME=§",
    "train db={user:ml,password:§} --login=[pass:§]",
    "train --db=ml:§@tcp(db:3306)/ml jdbc:oracle:thin:scott/§@db:1521/x",
    "curl https://functions.example/api/x?code=§ https://chat.example/bot123456:§/sendMessage",
    "os.environ['WANDB_API_KEY'] = '§'",
    "os.environ.setdefault('HF_TOKEN', '§')",
    'login(token="§")',
    'wandb.login(key="§")',
    "run(['train', '--token', '§'])",
    '{"client_secret":"§","a":1}',
    '{\\"password\\": \\"§\\"}',
    '{"name":"HF_TOKEN","value":"§"}',
    "- name: HF_TOKEN\n  value: §",
    "args:\n- --token\n- §",
    "env_vars:\n  HF_TOKEN: §\n",
    "env_vars:\n  DB_PASSWORD: two words §\n",
    "git clone https://user:§@example.com/repo.git",
    "git clone https://§@example.com/repo.git",
    "postgresql://user:p@§@db:5432/runs",
    "s3://AKIAKEY:a/§@bucket/key",
    "redis://:§@cache",
    "curl 'https://b.example.com/k?X-Amz-Credential=§&X-Amz-Signature=§&X-Amz-Security-Token=§'",
    "wget https://example.com/c/b?sv=2022&sig=§&se=2030",
    "https://example.com/v1?key=§",
    "AccountName=a;AccountKey=§;EndpointSuffix=x",
    'curl -H "Authorization: Bearer §" https://example.com',
    "curl -H 'Authorization: Basic §'",
    "curl -H 'X-Api-Key: §' -H 'PRIVATE-TOKEN:§'",
    "curl -H 'Cookie: a=b; session=§'",
    "curl -u admin:§ https://example.com",
    "docker login -u me -p § registry",
    "wandb login --relogin §",
    "huggingface_hub.login('§')",
    "redis-cli -h cache -a § ping",
    "echo 'machine example.com login me password §' > ~/.netrc",
    "echo § | docker login --password-stdin",
    "aws configure set aws_secret_access_key §",
    "mc alias set store http://minio:9000 admin §",
    "https://hooks.slack.com/services/T0/B0/§",
    "echo hf_§ ghp_§ sk-proj-§ glpat-§ xoxb-1-§",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.§",
    "-----BEGIN RSA PRIVATE KEY-----\nabc\n§\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    "train --max-tokens 512 --tokenizer gpt2 --max_new_tokens=64 --tokenizer_name=bert --num-tokens 5",
    "train --eos-token '</s>' --pad_token=[PAD] --bos_token BOS --token-budget 1000 --tokens-per-batch 4096",
    "train --token-file /var/run/token --password-file=/etc/pw --secret-name hf --key-column id --sort-key length",
    "train --use-auth-token --epochs 3 --use_auth_token True --author me --passes 3 --keyword x --bypass yes",
    "train --text-key content --metric_key loss --num_key_value_heads 8 --token_dropout 0.1 --token-mixer mlp",
    "TOKENIZERS_PARALLELISM=false PWD=/work MAX_TOKENS=512 KEYS=a,b PATH=/bin",
    'login --token $HF_TOKEN --password "${PASSWORD}" --api-key=$(API_KEY) TOKEN=$(cat /token)',
    "git clone ssh://git@example.com/repo git@example.com:a/b https://example.com:8443/a@b",
    "pip install git+https://example.com/a/b@main https://user:${TOKEN}@example.com/x",
    "wasbs://data@account.blob.core.windows.net/x hf://datasets/a/b@main oci://registry/image@sha256:abc",
    "sorted(rows, key=len); mkdir -p /out; docker run -u 1000:1000; python -u train.py",
    "hf_hub_download(repo) sk-learn-is-not-a-key-of-any-kind task-0123456789abcdef0123456789",
    "GOOGLE_APPLICATION_CREDENTIALS=/secrets/key.json",
    "if token == eos: pass",
    "curl https://hub.example/org/model/resolve/0123456789abcdef0123456789abcdef01234567/x.bin?download=true",
    "docker pull trainer:1@sha256:abc; curl auth:8080; echo ${TOKEN:-}; MODEL=meta-llama/Llama-3.1-8B train",
    "step 3, loss per token: 2.31, tokens: 4096, tokens/s: 1800",
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_secret_in_a_script_is_hidden_wherever_the_script_is(script):
    script = script.replace("§", SECRET)
    masked = mask_text(script)
    assert SECRET not in masked
    assert mask_text(masked) == masked
    assert SECRET not in str([mask_arguments(["sh", "-c", script]), Secrets({}).variable("SETUP", script)])
    block = "".join(f"          {line}\n" for line in script.splitlines())
    for value in (json.dumps(script) + "\n", f"|\n{block}"):
        text = f"{JOB}        args:\n        - {value}"
        assert SECRET not in mask_manifest(text)
        assert mask_manifest(text).count("\n") == text.count("\n")
        assert read(mask_manifest(text)).workloads


@pytest.mark.parametrize("script", ORDINARY)
def test_ordinary_settings_stay_readable(script):
    assert mask_text(script) == script
    assert mask_arguments(script.replace("'", "").replace('"', "").split()[:20]).count("***") == 0


def test_only_the_secret_is_hidden():
    assert mask_text("A=1 TOKEN=x; curl 'https://u:p@h/k?a=1&sig=x&b=2'") == (
        "A=1 TOKEN=***; curl 'https://***@h/k?a=1&sig=***&b=2'"
    )
    arguments = ["train", "--password", "a b", "--token=c d", "--lr", "3", "DB_PASSWORD=e f", "login", "-p", "g h"]
    masked = ["train", "--password", "***", "--token=***", "--lr", "3", "DB_PASSWORD=***", "login", "-p", "***"]
    assert mask_arguments(arguments) == masked
    environment = {"HF_TOKEN": "x", "RANK": "0", "TOKENIZERS_PARALLELISM": "false", "DB": "mysql://a:b@c/d"}
    assert Secrets(environment).variables(environment) == environment | {"HF_TOKEN": "***", "DB": "mysql://***@c/d"}


MANIFEST = """\
apiVersion: v1
kind: Secret
metadata:
  name: kept-name
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"data":{"a":"§"}}
data: {a: §, a: §}
stringData:
  b: |
    §
    §
  c: "§
    §"
--- # token=§
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: train, annotations: {shared: &shared §, example.com/api-key: §}}
spec:
  entrypoint: python train.py --max-tokens 512 --token
    §
  runtimeEnvYAML: |
    env_vars:
      WANDB_API_KEY: "§"
      EPOCHS: "3"
  containers:
  - command: [train, --password]
    args:
    - §
    - >-
      train --token
      §
    env:
    - {value: §, name: HF_TOKEN}
    - {name: DB_PASSWORD, value: *shared}
    # - name: OLD_TOKEN
    #   value: §
    - name: API_KEY
      valueFrom: {secretKeyRef: {name: kept-name, key: kept-key}}
  volumes: [{name: a, secret: {secretName: kept-name}}]
  automountServiceAccountToken: false
---
{"apiVersion": "v1", "kind": "List", "items": [{"kind": "Secret", "data": {"a": "§"}}]}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_masked_manifest_is_still_a_manifest_with_the_same_lines(newline):
    text = MANIFEST.replace("§", SECRET).replace("\n", newline)
    masked = mask_manifest(text)
    assert SECRET not in masked
    assert masked.count(newline) == text.count(newline)
    assert [item["kind"] for item in read(masked).objects] == ["Secret", "RayJob", "Secret"]
    for kept in ("kept-name", "kept-key", "--max-tokens 512", 'EPOCHS: "3"', "automountServiceAccountToken: false"):
        assert masked.count(kept) == text.count(kept)


def test_text_that_is_no_manifest_is_masked_too():
    assert SECRET not in mask_manifest(f"a: [\npassword: {SECRET}\n")


PIECES = ["--token", "TOKEN=", "://", "@", ":", " ", "\n", "'", '"', "\\", "a", "?sig=", "&", "login -p ", "$(", "#"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), max_size=5))
def test_masking_keeps_the_number_of_arguments_and_lines(arguments):
    assert len(mask_arguments(arguments)) == len(arguments)
    assert mask_text(" ".join(arguments)).count("\n") == " ".join(arguments).count("\n")


@pytest.mark.timeout(60)  # Each takes under a second, and would take hours if masking were quadratic.
def test_repetitive_text_is_masked_in_linear_time():
    for piece in [
        *PIECES,
        "sk-",
        "hf_",
        "eyJ",
        "A",
        "a.",
        "--a ",
        "://a:",
        "token: ",
        "token='",
        "name: a ",
        "echo ",
        "--token\n",
        "A=",
        "?a=",
        "a:a@",
        "token:",
        "https://a/",
        "aB1",
    ]:
        text = "token" + piece * (100_000 // len(piece))
        assert mask_text(text).count("\n") == text.count("\n")
        assert len(Secrets({"A": text, "B": f"/{text}", "C": f"a://{text}"}).names([text])) == 1
