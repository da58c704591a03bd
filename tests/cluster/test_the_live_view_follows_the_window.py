import json
import shlex
import shutil
import subprocess

import pytest

from tests.support.cluster import eventually, job


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux, a terminal that wraps its lines anew")
def test_a_window_that_is_made_narrower_keeps_one_view_and_what_was_above_it(klineage, tmp_path):
    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux", *arguments]
        return subprocess.check_output(command, env=klineage.env, cwd=tmp_path, text=True)

    def screen():
        return tmux("capture-pane", "-p", "-S", "-100")

    script = "import time; print('wide ' * 30, flush=True); time.sleep(120)"
    (manifest := tmp_path / "job.json").write_text(json.dumps(job("train", script)))
    # Earlier output, since rows that wrapping pushes off the screen are out of reach.
    tmux("new-session", "-d", "-x", "120", "-y", "40", f"seq 20; kubectl lineage apply -f {shlex.quote(str(manifest))}")
    try:
        eventually(lambda: "wide wide" in screen())
        tmux("resize-window", "-x", "35")
        redrawn = eventually(lambda: (text := screen()).count("wide") < 10 and "Ctrl-C" in text and text)
        assert redrawn.count("job/train") == redrawn.count("job.batch/train created") == 1
    finally:
        tmux("kill-server")
