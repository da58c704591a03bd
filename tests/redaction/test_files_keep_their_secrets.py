import sys

from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.store import Store
from pod_shim.redaction import (
    UNHASHED_CREDENTIALS,
    Secrets,
    SecretSources,
    is_secret_file,
    is_secret_folder,
    looks_like_credentials,
    mask_name,
    secret_paths,
    visible_parts,
)
from tests.support.leaks import found_in, stored_by
from tests.support.plugin import files
from tests.support.records import digest, end, frames, ingest, read, run, s3, start, wrote

CREDENTIALS = """
    token token.txt TOKEN.TXT .hf_token hf-token.txt token.json wandb_key.txt api_key.txt apikey.json openai.token .env
    .env.production .env.staging.local prod.env .envrc secrets.yaml secrets.prod.yml .streamlit/secrets.toml .secrets
    db-secret.yaml client_secret_123.apps.googleusercontent.com.json sa-key.json aws_credentials.ini creds.json
    auth.json password.txt db_password user_accessKeys.csv secrets/db terraform.tfvars .htpasswd server.jks cookies.txt
    token.txt~ token.txt.tmp token.tmp secrets.yaml.1 .env.orig hfToken.txt mytoken.txt password2.txt
"""
ORDINARY = """
    tokenizer.json tokens.txt special_tokens_map.json tokenizer_config.json added_tokens.json tokens_0001.bin token.bin
    token_ids.txt id2token.json id_to_token.json eos_token.txt keys.txt keypoints.json answer_key.json passages.json
    secrets.py token.py auth.js credentials.go secrets/loader.py .env.py secret.jpg the_secret_garden.txt authors.csv
    config.yaml environment.yml train.csv Makefile bypass.txt monkey.txt tokens.txt.tmp tokenizer.json~ secrets.py.orig
"""


def test_credentials_are_told_from_vocabularies_data_and_code():
    assert [name for name in CREDENTIALS.split() if not looks_like_credentials(f"/app/{name}".encode())] == []
    assert [name for name in ORDINARY.split() if looks_like_credentials(f"/app/{name}".encode())] == []


def test_well_known_keys_are_not_even_listed():
    assert is_secret_folder(b"/root/.ssh/") and not is_secret_folder(b"/data/ssh/")
    assert is_secret_file(b"/root/.netrc") and not is_secret_file(b"/data/tokenizer.json")
    assert secret_paths({"KUBECONFIG": "/a:/b", "HF_HOME": "/hf"}) == ["/a", "/b", "/hf/token", "/hf/stored_tokens"]


def test_credentials_get_no_hash_and_that_is_no_gap(lineage):
    for name in ("token.txt", ".env.production", "tokens.txt"):
        (lineage.cwd / name).write_text(name)
    lineage("run", "--", "cat", "token.txt", ".env.production", "tokens.txt")
    record = lineage.json("show")
    reasons = {path.rpartition("/")[2]: use.get("unhashed") for path, use in files(record, "inputs").items()}
    assert reasons == {"token.txt": UNHASHED_CREDENTIALS, ".env.production": UNHASHED_CREDENTIALS, "tokens.txt": None}
    assert record["complete"]
    lineage("verify")


def test_frames_that_wait_in_the_store_hold_no_secret_of_a_file(lineage):
    told = [
        read("/data/token.txt", "hunter2"),
        s3("in", "s3://b/secrets.yaml", "Leak1", checksums={"crc32": "Leak2"}),
        wrote("/data/page?token=Leak3"),
        {"t": "gap", "reason": "Untraced", "message": "/data/run?token=Leak4 cannot be traced"},
        {"t": "scope", "id": "call", "name": "fetch(token='Leak5')", "started": 1, "finished": 2},
    ]
    malformed = [{"t": "environment", "variables": {"TOKEN": "Leak6", "BAD": 1}}]
    record = ingest(Store.open(lineage.store), run(status="Running"), frames(start(), told, malformed))
    assert {use.unhashed for use in record.tasks[0].inputs} == {UNHASHED_CREDENTIALS}
    assert found_in(stored_by(lineage), rb"Leak\d|" + digest("hunter2").encode()) == set()


def test_ordinary_names_stay_as_they_are():
    names = ["/d/epoch=3-step=100.ckpt", "/d/pass=2/key=train/max_tokens=512/part-0.parquet", "/d/page?id=7", "/d/a@2x"]
    names += [f"/hub/blobs/{digest('x')}", "wasbs://data@account.blob.core.windows.net/x", "/d/ID=8f3a9c1d2e7b/x"]
    names += ["hf://gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e/config.json"]
    assert list(map(mask_name, names)) == names


@given(
    st.sampled_from(["/d/page?token=§", "/d/x?a=1&code=§&b=2", "/d/password=§/x", "s3://ml:§@b/k", "/d/hf_§§.log"]),
    st.lists(st.integers(0, 10**6).map("x9Qk2Lp0Zr{}".format), min_size=2, max_size=2, unique=True),
)
def test_masked_names_hide_the_secret_and_stay_distinct(shape, secrets):
    one, other = (mask_name(shape.replace("§", secret)) for secret in secrets)
    assert "x9Qk" not in one and one != other and visible_parts(one) == visible_parts(other)
    assert mask_name(one) == one


def test_a_key_is_masked_in_a_name_but_a_weak_password_or_an_id_is_not():
    secrets = Secrets({"API_TOKEN": "x9Qk2Lp0Zr", "DB_PASSWORD": "postgres", "RUN": "k3Jd9sKw2Q"})
    names = secrets.names(["/out/x9Qk2Lp0Zr.log", "/var/postgres/k3Jd9sKw2Q"])
    assert list(map(visible_parts, names)) == [["/out/", ".log"], ["/var/postgres/k3Jd9sKw2Q"]]


def test_so_is_a_password_that_is_more_than_a_word():
    environment = {"DB_PASSWORD": "Summer2024!", "LOGIN": "Zq03abc", "MODEL": "resnet50v2"}
    secrets = Secrets(environment, SecretSources(variables=["LOGIN", "*"]))
    names = secrets.names([f"/out/{value}.log" for value in environment.values()])
    assert list(map(visible_parts, names)) == [["/out/", ".log"], ["/out/", ".log"], ["/out/resnet50v2.log"]]


def test_files_whose_names_are_masked_alike_stay_two_and_are_compared_by_content(lineage):
    script = "import sys\nfor key, text in zip('ab', sys.argv[1:]): open('page?tok' + 'en=Leak' + key, 'w').write(text)"
    for name, texts in ("one", "xx"), ("two", "xy"):
        lineage("run", "--name", name, "--", sys.executable, "-c", script, *texts)
    assert len(files(lineage.json("show", "local/one"), "outputs")) == 2
    assert [it["state"] for it in lineage.json("compare", "local/one", "local/two")["outputs"]] == ["changed"]
    assert found_in(stored_by(lineage), rb"Leak[ab]") == set()


def test_a_folder_named_by_a_withheld_variable_is_not_shared_between_pods(lineage):
    told = [
        frames(start(mounts=[("/out", "pvc://out/$(ID)")], environment={"ID": "***"}), wrote("/out/a"), end(), pod=pod)
        for pod in ("one", "two")
    ]
    record = ingest(Store.open(lineage.store), run(tasks=[]), told[0] + told[1])
    assert len({task.outputs[0].uri for task in record.tasks}) == 2
