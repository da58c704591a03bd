import random

import pytest

from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import load_settings, parse_duration, parse_size, store_directory


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECTL_LINEAGE_STORE", str(tmp_path))
    return tmp_path / "config.yaml"


def test_a_flag_wins_over_the_environment_which_wins_over_the_file(config, monkeypatch):
    config.write_text("hash: none\nhash-budget: 1Ki\nhashTimeout: 2m\nhooks: false\n")
    monkeypatch.setenv("KUBECTL_LINEAGE_HASH", "outputs")
    monkeypatch.setenv("KUBECTL_LINEAGE_HASH_BUDGET", "2Ki")
    monkeypatch.setenv("KUBECTL_LINEAGE_EXCLUDE", "/a/*,/b/*")
    settings = load_settings({"hash": "all"})
    assert (settings.hash, settings.hash_budget, settings.hash_timeout, settings.hooks) == ("all", 2048, 120, False)
    assert settings.exclude == ("/a/*", "/b/*")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_means_the_same(config, encoding):
    config.write_bytes("---\r\nmount-map:\r\n     /données: s3://b/p/\r\n---\r\n".encode(encoding))
    assert load_settings().mount_map == (("/données", "s3://b/p"),)


@pytest.mark.parametrize(
    ("text", "message"),
    [("hash: some", "expected one of"), ("hsah: all", "unknown setting"), ("[", "not valid YAML"), ("- a", "mapping")],
)
def test_a_bad_config_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(LineageError, match=message) as caught:
        load_settings()
    assert str(config) in str(caught.value)


def test_a_damaged_config_is_read_or_refused_with_a_message(config):
    good = (
        "hash-budget: 100Gi\nhash-timeout: 1h30m\nexclude: [a, b]\nmount-map: {/data: 's3://b/p'}\nrole: '*.x=data'\n"
    )
    pieces = [
        "9" * 400,
        "2027-13-45",
        "!!int x",
        "!!bool x",
        "? [{}]: ",
        "&a ",
        "*a",
        "[" * 500,
        "~",
        *"[]{}:,-\n\0'=",
    ]
    chance, outcomes = random.Random(1), set()
    for _ in range(300):
        start = chance.randrange(len(good))
        config.write_text(good[:start] + chance.choice(pieces) + good[start + chance.randrange(8) :])
        try:
            load_settings()
            outcomes.add("read")
        except LineageError as error:
            assert str(config) in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}

    config.write_text(good)
    settings = load_settings()
    assert (settings.hash_budget, settings.hash_timeout, settings.exclude) == (100 << 30, 5400, ("a", "b"))
    assert (settings.mount_map, settings.role) == ((("/data", "s3://b/p"),), (("*.x", "data"),))


def test_sizes_and_durations_read_as_in_kubernetes():
    assert [parse_size(text) for text in ("0", "1.5Ki", "2M", "32GiB")] == [0, 1536, 2_000_000, 32 << 30]
    assert [parse_duration(text) for text in ("0", "90", "1h30m", "500ms", "2d")] == [0, 90, 5400, 0.5, 172800]


def test_the_store_is_the_nearest_one_else_at_the_git_root(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECTL_LINEAGE_STORE", raising=False)
    for folder in (".git", "a/b"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    assert store_directory() == tmp_path / ".lineage"
    (tmp_path / "a/.lineage").mkdir()
    assert store_directory() == tmp_path / "a/.lineage"
