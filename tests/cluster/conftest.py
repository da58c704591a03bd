import json

import pytest


@pytest.fixture
def apply(klineage):
    """`kubectl lineage apply` with these objects on stdin."""

    def run(objects, *flags, verb="apply", **options):
        text = "".join(f"{json.dumps(item)}\n" for item in objects)
        return klineage(verb, "-f", "-", *flags, stdin=text, **options)

    return run
