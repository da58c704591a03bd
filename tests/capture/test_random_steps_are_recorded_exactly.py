import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.capture import hashes, record, snapshot

STEPS = Path(__file__).with_name("random_steps.py")
SEEDS = range(int(os.environ.get("LINEAGE_TEST_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_record_agrees_with_a_model(lineage, seed):
    """Pauses let the recorder hash, or not, between any two steps."""
    plan = [str(number) for number in (seed, 60, 14, seed % 4 * 2)]
    subprocess.run([sys.executable, STEPS, "prepare", *plan], cwd=lineage.cwd, check=True)
    before = snapshot(lineage.cwd)

    recorded = record(lineage, [sys.executable, STEPS, "run", *plan])

    outputs, must_read, may_read = map(set, json.loads(recorded.stdout))
    after = snapshot(lineage.cwd)
    assert hashes(recorded.outputs) == {name: after[name] for name in outputs}
    assert must_read - set(recorded.inputs) == set(recorded.inputs) - must_read - may_read == set()
    for name in recorded.inputs:
        may_be_unhashed = name in outputs or name not in after
        assert recorded.inputs[name]["sha256"] in (before[name], None if may_be_unhashed else before[name]), name
    assert recorded.gaps == []
