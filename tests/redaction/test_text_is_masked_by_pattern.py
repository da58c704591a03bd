import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pod_shim.redaction import Secrets, mask_arguments, mask_name, mask_text, without_credentials
from pod_shim.redaction.snapshots import masked_snapshot

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"  # It looks like a digest, so only its place gives it away.
PLACES = """
    git clone https://KEY@git.example/model
    curl -b session=KEY https://files.example
    wget https://files.example/rows?KEY
    wget https://files.example/rows;jsessionid=KEY
    wget https://files.example/rows#token=KEY
    wget https://files.example/token/KEY/rows.csv
    notify https://chat.example/webhook/KEY
    notify https://hooks.zapier.com/hooks/catch/1/KEY
    open https%3A%2F%2Fme%3AKEY%40files.example
    unzip -P KEY rows.zip
    7z x -pKEY rows.7z
    sqlcmd -U me -P KEY
    openssl enc -d -aes256 -k KEY
    smbclient -U me%KEY //files/share
    vault login hvs.KEY
    dvc remote modify store secret_access_key KEY
    git config user.password KEY
    echo <password>KEY</password>
"""
ORDINARY = """
    python train.py --max-tokens 512 --lr=3e-4 --model meta-llama/Llama-3.1-8B
    wget https://hub.example/org/model/resolve/KEY/tokenizer.json?download=true
    git checkout KEY
    cat /var/run/secrets/kubernetes.io/serviceaccount/namespace /data/tokens/KEY
    kubectl get secret training-database-credentials
    mkdir -p /data/unzipped && unzip -q rows.zip
    wget https://files.example/rows.zip -P /data
    fetch rows.7z -parallel
"""
PIECES = [*"\"'\\=:/@?&#;<>{}[]-$ \n\r\t\0é", "\udcff", "://", "%40", "***", "token", "password", "curl ", "-p", KEY]
NOISE = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def commands(lines):
    return [line.strip().replace("KEY", KEY) for line in lines.strip().splitlines()]


@pytest.mark.parametrize("command", commands(PLACES))
def test_a_key_is_known_by_its_place(command):
    assert KEY not in mask_text(command)
    assert KEY not in " ".join(mask_arguments(command.split()))


def test_ordinary_commands_stay_as_they_are():
    for command in commands(ORDINARY):
        assert (mask_text(command), mask_arguments(command.split())) == (command, command.split())


@pytest.mark.parametrize("spell", [str, quote, quote_plus, lambda text: quote(text, safe=""), json.dumps])
def test_a_copy_is_masked_however_it_is_escaped(spell):
    password = 'x7"kq3zR8wv+/0 9d=='
    secrets = Secrets({"DB_PASSWORD": password})
    assert secrets.text(f"get {spell(password)}").replace('"', "") == "get ***"
    assert "kq" not in secrets.names([f"http://files/{spell(password)}/rows"])[0]


def test_a_given_name_loses_its_credentials_and_nothing_else():
    assert without_credentials(f"s3://me:{KEY}@bucket/rows") == "s3://bucket/rows"
    for name in ("/data/me@home", "abfss://rows@account.dfs.core.windows.net/v1", f"hf://org/model@{KEY}"):
        assert without_credentials(name) == name


@given(NOISE, NOISE, st.sampled_from(commands(PLACES)))
def test_no_noise_breaks_the_rule_or_unmasks_a_token_beside_it(before, after, command):
    token = f"hf_{KEY}".replace("a", "A")
    text = f"{before}\n{token}\n{command}\n{after}"
    secrets = Secrets({"NOISE": before, "API_TOKEN": after})
    assert mask_text(text).count("\n") == text.count("\n")
    assert len(secrets.arguments([before, token, after])) == 3
    snapshots = [masked_snapshot(name, text.encode(errors="replace"), secrets) for name in ("a.py", "a.yaml", "a.c")]
    results = [mask_text(text), mask_name(text), *mask_arguments([before, token, after]), *filter(None, snapshots)]
    assert not any(token in result for result in [*results, Secrets({}).variable("SETTING", text)])


@pytest.mark.parametrize("piece", ["token/", "token ", "?", "%3A%2F%2F", "%3A%2F%2Fa%40", "curl -b ", "7z ", "hooks."])
def test_repetitive_text_is_searched_to_its_end(piece):
    """A pattern that took quadratic time would not finish."""
    assert mask_text(f"{piece * 10_000}%40{KEY * 3000}\nunzip -P {KEY}").endswith("-P ***")
