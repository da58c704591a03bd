import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.cluster.arguments import SUBMIT_FLAGS, Flag, KubectlArguments, split
from kubectl_lineage.cluster.preferences import with_preferences
from kubectl_lineage.errors import LineageError

SHORT = {"namespace": "n", "filename": "f", "output": "o", "selector": "l"}
AWKWARD = ["--detach", "--hash", "--", "-n", "-f", "-", "", "a=b", "-Rf", "--hash=all", "job", "--new"]
values = st.sampled_from(AWKWARD) | st.text(max_size=5)


def parse(*argv):
    return split(argv, SUBMIT_FLAGS, {"--detach"}, {"--hash"})


@st.composite
def spelt_flags(draw):
    name = draw(st.sampled_from(sorted(SHORT)) | st.sampled_from(sorted(SUBMIT_FLAGS)))
    value = draw(values)
    long = f"--{draw(st.sampled_from([name, name.replace('-', '_')]))}"
    if not SUBMIT_FLAGS[name]:
        return draw(st.sampled_from([(Flag(name), [long]), (Flag(name, value), [f"{long}={value}"])]))
    spellings = [[long, value], [f"{long}={value}"]]
    if name in SHORT:
        spellings += [[f"-{SHORT[name]}", value], [f"-{SHORT[name]}=x{value}"], [f"-{SHORT[name]}x{value}"]]
    words = draw(st.sampled_from(spellings))
    return Flag(name, value if len(words) == 2 or words[0].startswith("--") else f"x{value}"), words


ours = st.sampled_from([["--detach"], ["--hash", "all"], ["--hash=none"]]).map(lambda words: (None, words))


@given(st.lists(spelt_flags() | ours), st.lists(values))
def test_every_spelling_in_any_order_gives_the_same_flags(parts, command):
    own, theirs = parse(*(word for _, words in parts for word in words), "--", *command)

    assert own == [word for flag, words in parts if flag is None for word in words]
    assert theirs == KubectlArguments(tuple(flag for flag, _ in parts if flag), (), tuple(command))


def test_our_switches_take_true_and_false_as_kubectls_do():
    switches = {"--detach", "--hooks", "--no-hooks"}
    argv = ["--detach=false", "--hooks=false", "--detach=true"]
    assert split(argv, SUBMIT_FLAGS, switches, ()) == (["--no-hooks", "--detach"], KubectlArguments())


@given(st.lists(values | st.text("-=nfRo", max_size=5)))
def test_any_command_line_is_refused_clearly_or_handed_on_unchanged_in_meaning(argv):
    with contextlib.suppress(LineageError):
        _, theirs = parse(*argv)
        assert parse(*theirs.all_words()) == ([], theirs)


def test_short_flags_combine_and_the_last_value_wins():
    _, theirs = parse("-Rfdir", "-n", "a", "-nb", "--dry-run", "job")
    assert (theirs.is_on("recursive"), theirs.values("filename"), theirs.last("namespace")) == (True, ["dir"], "b")
    assert theirs.words == ("job",)
    with pytest.raises(LineageError, match="needs an argument: -n"):
        parse("-f", "x", "-n")


def test_a_dry_run_is_told_as_kubectl_tells_it():
    dry, real = ["", "=client", "=server", "=true", "=", "=typo"], ["=none", "=false", "=False", "=0"]
    for values, expected in ((dry, True), (real, False)):
        assert {parse(f"--dry-run{value}")[1].is_dry_run for value in values} == {expected}
    assert not parse()[1].is_dry_run


def test_kuberc_supplies_only_what_the_command_line_lacks(tmp_path):
    kuberc = tmp_path / "kuberc"
    options = "[{name: namespace, default: theirs}, {name: server-side, default: 'true'}]"
    kuberc.write_text(f"kind: Preference\ndefaults:\n- {{command: apply, options: {options}}}\n")
    _, typed = parse(f"--kuberc={kuberc}", "--server-side=false")

    merged = with_preferences(typed, "apply")

    assert (merged.last("namespace"), merged.is_on("server-side")) == ("theirs", False)
    assert with_preferences(typed, "create") == typed
