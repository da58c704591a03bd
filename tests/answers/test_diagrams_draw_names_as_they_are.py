import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.model import Gap
from tests.support.history import History, file, pod
from tests.support.plugin import Plugin

HOSTILE = '/data/</script><img src=x onerror=alert(1)>"];a-->b`$x\\N&lt;'


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    history = History(Plugin(tmp_path_factory.mktemp("diagrams")))
    shards = [file(f"/data/clean/shard-{number:02}", str(number)) for number in range(20)]
    history.add("prepare", [file(HOSTILE, "raw")], shards, run={"gaps": [Gap("FramesLost", "1 frame was lost")]})
    model = file("/data/model.pt", "model")
    history.add("train", tasks=[pod(f"rank-{r}", shards[r::2], [model] * (r == 0), rank=r) for r in range(2)])
    history.add("evaluate", [model], [file("/data/report", "report")])
    history.add("unrelated", [], [file("/data/other", "other")])
    open_store(history.plugin.store).tag("job/prepare", "note=<b>$x")
    return history.plugin


def test_mermaid_has_one_statement_a_line_whatever_the_names(pipeline):
    lines = pipeline("graph", "pvc://data/model.pt").stdout.splitlines()
    label = r'"(?:[^"<>`$&#]|<br>|#\d+;)*"'
    statement = rf"  (\w+[(\[]{label}[)\]](:::\w+)?|n\d+ -->(\|{label}\|)? n\d+|(style|classDef) \w+ [\w:#,]+)"
    assert lines[0] == "flowchart LR" and all(re.fullmatch(statement, line) for line in lines[1:])
    assert sum(" -->" in line for line in lines) == 6 and "1 frame was lost" in "".join(lines)


def test_graphviz_draws_names_as_they_are(pipeline):
    if not shutil.which("dot"):
        pytest.skip("needs graphviz")
    svg = subprocess.check_output(["dot", "-Tsvg"], input=pipeline("graph", "-o", "dot").stdout, text=True)
    texts = [text.strip() for text in ElementTree.fromstring(svg).itertext()]
    assert "pvc:/" + HOSTILE in texts and "job/unrelated" in texts
    assert {"note=<b>$x", "note=<b>$x (inherited)"} < set(texts)


def test_a_graph_of_very_many_files_has_the_same_shape(history):
    shards = [file(f"/data/clean/{number:05}", str(number)) for number in range(3500)]
    model = [file("/data/out/config", "config"), file("/data/out/model", "model")]
    history.add("prepare", [file("/data/raw", "raw")], shards)
    history.add("train", [*shards, file("/data/train.py", "code")], model)
    history.add("evaluate", model, [])
    for target in ([], ["job/evaluate"]):
        drawn = history.plugin("graph", *target).stdout
        names = dict(re.findall(r'(n\d+)[(\[]"(?:pvc://data/|job/)([^<]*)', drawn))
        arrows = sorted(f"{names[a]} {names[b]}" for a, b in re.findall(r"(n\d+) -->.* (n\d+)", drawn))
        assert len(names) == 8 and "3,500 files" in drawn
        assert ", ".join(arrows) == (
            "clean/ train, out/config evaluate, out/model evaluate, prepare clean/, raw prepare, "
            "train out/config, train out/model, train.py train"
        )
