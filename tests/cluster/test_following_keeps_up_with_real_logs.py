from tests.cluster.stored import shown
from tests.support.cluster import job
from tests.support.plugin import files

# The kubelet looks every 10 s for logs of more than 10 MiB.
NOISY = """
import sys, time
open("/tmp/early", "w").write("x")
time.sleep(2.5)
sys.stdout.write("#" * (12 << 20))
for step in range(14):
    open(f"/tmp/{step}", "w").write("x")
    print("step", step, flush=True)
    time.sleep(1)
"""


def test_a_log_that_rotates_within_an_enormous_line_loses_no_frame(namespace, klineage, new_machine, apply):
    apply([job("noisy", NOISY)], "--require-complete")

    assert len(files(shown(klineage), "outputs")) == 15
    assert len(namespace.kubectl("logs", "job/noisy")) < 1 << 20, "the log has not rotated"

    latecomer = new_machine()  # It sees only the newest log file, where the task has restated its record.
    latecomer("attach", "job/noisy", "--require-complete")
    assert files(shown(latecomer), "outputs") == files(shown(klineage), "outputs")
