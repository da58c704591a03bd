import subprocess

import pytest

from tests.support.plugin import ROOT


@pytest.mark.skipif(not (ROOT / "dist/kubectl-lineage").exists(), reason="run make zipapp")
def test_the_demo_traces_a_model_to_its_raw_data_and_explains_the_difference(cluster, tmp_path):
    printed = subprocess.check_output([ROOT / "examples/demo", tmp_path], text=True)
    trace, comparison = printed.split("$ kubectl lineage trace")[1].split("$ kubectl lineage compare")
    assert "job/prepare" in trace and "digits.csv.gz" in trace
    assert "--learning-rate" in comparison
