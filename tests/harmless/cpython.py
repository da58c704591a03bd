"""CPython's own tests, in twin pods. Each part has a container, where it is the workload."""

from tests.harmless.downloads import debian
from tests.harmless.twins import NAMES, Twins, python
from tests.support.cluster import PYTHON_IMAGE

# Debian ships the `test` package in two halves. Only verdicts are printed, with the reasons for failures.
RUN = """
import shutil, subprocess, sys
from xml.etree import ElementTree
shutil.copytree("/suite", "/usr/lib/python3.11/test", dirs_exist_ok=True)
subprocess.run([sys.executable, "-m", "test", "--junit-xml=/tmp/results", *%r], capture_output=True)
for case in ElementTree.parse("/tmp/results").iter("testcase"):
    verdicts = [each for each in case if each.tag in ("skipped", "failure", "error")]
    print(case.get("name"), *[f"{each.tag}: {each.get('message', '')[-300:]!r}" for each in verdicts[:1]] or ["passed"])
"""


def run_suite(namespace, klineage, parts, *options):
    """The verdict of each test by name, bare and recorded."""
    suite = debian("libpython3.11-testsuite") / "usr/lib/python3.11/test"
    cases = {part.replace("_", "-"): python(RUN % [*options, f"test_{part}"]) for part in parts}
    pair = Twins(namespace, klineage, PYTHON_IMAGE, cases, volumes={"/suite": {"hostPath": {"path": str(suite)}}})
    results = []
    for name in NAMES:
        outcomes = pair.outcomes(name, timeout=1500).values()
        assert all(outcome.code == 0 and outcome.lines for outcome in outcomes), outcomes
        results.append(dict(line.split(" ", 1) for outcome in outcomes for line in outcome.lines))
    return results


def differences(bare, recorded):
    verdicts = {test: (bare.get(test, "absent"), recorded.get(test, "absent")) for test in bare | recorded}
    return {test: pair for test, pair in verdicts.items() if pair[0].split(":")[0] != pair[1].split(":")[0]}
