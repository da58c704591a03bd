"""Quantities, durations, selectors, the values of -f, workloads' names, and manifests in JSON."""

import contextlib
import csv
import io
import json
from decimal import Decimal
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import KINDS
from kubectl_lineage.manifest.resources import thousandths
from kubectl_lineage.manifest.selectors import matches
from kubectl_lineage.manifest.yaml.load import join
from kubectl_lineage.recording.submit.sources import read_sources
from kubectl_lineage.recording.workloads.finding import parse_names
from kubectl_lineage.settings import parse_duration
from tests.support.manifests import random_workload, read, spliced


def noise(*pieces):
    return st.lists(st.sampled_from([*pieces, "\n", "\0", "²", "٣", "9" * 5000]), max_size=7).map("".join)


numbers = st.from_regex(r"[0-9]{1,4}(\.[0-9]{1,3})?", fullmatch=True)


@given(numbers, st.sampled_from(["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "Ei", "e3", "E-2"]))
def test_a_quantity_is_what_the_kubernetes_package_takes_it_for(number, suffix):
    expected = parse_quantity(number + suffix) * 1000
    assert abs(thousandths(number + suffix) - expected) <= max(Decimal("0.5"), expected / 10**15)


@given(noise("1", ".", "e", "E", "e99", "+", "-", "Ei", "m", " ") | st.floats() | st.none() | st.lists(st.integers()))
def test_anything_else_is_a_quantity_of_nothing_or_more(value):
    assert thousandths(value) >= 0


UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


@given(st.lists(st.tuples(numbers, st.sampled_from(sorted(UNITS))), min_size=1, max_size=3))
def test_a_duration_is_the_sum_of_its_parts(parts):
    expected = sum(float(number) * UNITS[unit] for number, unit in parts)
    assert parse_duration("".join(number + unit for number, unit in parts)) == expected


@given(noise("1", ".", "ms", "m", "s", "h", "-", " "))
def test_anything_else_is_a_duration_or_is_refused(text):
    with contextlib.suppress(ValueError):
        assert parse_duration(text) >= 0


LABELS = {"app": "train", "example.com/size": "3", "empty": ""}
REQUIREMENTS = {
    **dict.fromkeys(["app", "!other", "app=train", "app == train", "empty=", "other!=a", "example.com/size>2"], True),
    **dict.fromkeys(["app in (a, train)", "app notin (a)", "other notin (a,b)", "example.com/size < 10"], True),
    **dict.fromkeys(["other", "!app", "app=", "app!=train", "other=", "app in (a)", "app>1", "other<1"], False),
}


@given(st.lists(st.sampled_from(sorted(REQUIREMENTS)), max_size=3), st.sampled_from([",", ", ", " , "]))
def test_a_selector_holds_when_all_its_requirements_do(requirements, comma):
    assert matches(comma.join(requirements), LABELS) == all(REQUIREMENTS[each] for each in requirements)


@given(noise("app", "example.com/size", "=", "!", "<", ">", ",", " in ", "(", ")", " "))
def test_anything_else_is_a_selector_or_is_refused(text):
    with contextlib.suppress(LineageError):
        assert matches(text, LABELS) in (True, False)


@settings(max_examples=30)
@given(st.lists(st.text('ab ,"é[*', min_size=1, max_size=4), min_size=1, max_size=3), noise('"', ",", "a", "[", "*"))
def test_files_are_listed_as_a_row_of_csv_and_any_other_value_is_refused(tmp_path_factory, names, other):
    folder, row = tmp_path_factory.mktemp("files"), io.StringIO()
    for name in names:
        (folder / name).write_text(name)
    csv.writer(row, lineterminator="").writerow(folder / name for name in names)

    def read_all(value):
        return [source.content.decode() for source in read_sources(KubectlArguments((Flag("filename", value),)))]

    assert read_all(row.getvalue()) == names
    with contextlib.suppress(LineageError):
        read_all(f"{folder}/absent{other.replace(chr(0), '')}")  # No command line can hold a NUL.


@given(st.sampled_from(KINDS), st.lists(st.from_regex(r"[a-z0-9][a-z0-9.-]{0,8}", fullmatch=True), min_size=1))
def test_workloads_are_named_in_either_of_kubectls_ways(kind, names):
    expected = [(kind, name) for name in names]
    assert parse_names([kind.word, *names]) == parse_names([f"{kind.resource}/{name}" for name in names]) == expected


@given(st.lists(noise("job", "run", "/", ".", "-", "batch", "=").filter(bool), max_size=3))
def test_any_other_words_are_names_or_are_refused(words):
    with contextlib.suppress(LineageError):
        assert all(kind or name for kind, name in parse_names(words))


scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=8)
anything = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner), max_leaves=8
)
layouts = st.fixed_dictionaries(
    {
        "indent": st.sampled_from([None, 0, 2, "\t"]),
        "separators": st.sampled_from([None, (",", ":"), (" , ", " : ")]),
        "ensure_ascii": st.booleans(),
    }
)


@given(st.integers(0, 2**32), anything, layouts, st.sampled_from(["\n", "\r\n"]))
def test_json_in_any_layout_is_spliced_into_json_that_means_the_same_as_yaml(seed, extra, layout, newline):
    workload = random_workload(Random(seed)) | {"extra": extra}
    text = json.dumps(workload, **layout).replace("\n", newline)
    assert read(text).workloads == [workload]

    result, rewritten = spliced(text)

    assert [json.loads(result)] == rewritten != [workload]
    assert read(join([result, "# So that it is YAML."]).replace("---", "---\n#", 1)).workloads == rewritten
