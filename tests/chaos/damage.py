"""Strategies that damage a good input. FUZZ_EXAMPLES sets how many each test tries."""

import copy
import json
import os

from hypothesis import settings
from hypothesis import strategies as st

EXAMPLES = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "30")))
ODD = [None, True, -1, 0, 2**63 - 1, 1 - 2**63, 2**64, 1.5]
ODD += [[], {}, [[]], [None], {"a": None}, ["a", "b"], [0, 2**63 - 1]]
ODD += ["", "/", "//", "a:/", "s3://", "s3://["]
ODD += ["/\udcff", "\ud800", "\0", "/\x1b[2J", "f" * 64, "/a" * 3000, "a b c", "{"]


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


def damaged(document):
    """The JSON document with a few of its values replaced."""
    document = json.loads(json.dumps(document))

    def replaced(changes):
        result = copy.deepcopy(document)
        for (*parents, key), value in sorted(changes, key=lambda change: -len(change[0])):
            holder = result
            for parent in parents:
                holder = holder[parent]
            holder[key] = copy.deepcopy(value)
        return result

    change = st.tuples(st.sampled_from(list(places(document))[1:]), st.sampled_from(ODD))
    return st.lists(change, min_size=1, max_size=2).map(replaced)


def cut_and_patched(data):
    position = st.integers(0, len(data))
    patches = st.tuples(position, st.integers(0, 8) | position, st.binary(max_size=4))
    return patches.map(lambda patch: data[: patch[0]] + patch[2] + data[patch[0] + patch[1] :])
