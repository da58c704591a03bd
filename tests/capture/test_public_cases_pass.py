import subprocess
import sys

import pytest

from tests.support.plugin import EXECUTABLE, ROOT, shared

CASES = sorted(path.stem for path in (ROOT.parent / "shared/capture/cases").glob("*.sh")) or ["all"]


@pytest.mark.parametrize("case", CASES)
def test_the_record_is_the_truth(lineage, case):
    check = [sys.executable, shared("capture/check.py"), EXECUTABLE, case]
    verdict = subprocess.run(check, env=lineage.env, text=True, capture_output=True).stdout
    if verdict.startswith("SKIP"):
        pytest.skip(verdict.splitlines()[0])
    assert verdict.startswith("PASS"), verdict
