"""Whether a command's cost grows faster than its input: `python -m benchmarks.growth [CASE...]`, by default all.

Each case runs at a usual size and at ten times that. SCALE=0.1 makes both smaller. `apply` and `strip` use the test
cluster, with workloads that start no pod, and `logs` uses a stand-in API.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.manifests import JOB
from kubectl_lineage.views.text import table
from tests.support.cluster import Cluster, Namespace, job
from tests.support.plugin import Plugin
from tests.support.stand_in_api import StandInApi, now


def timed(plugin, *arguments, **options):
    """Wall and CPU seconds, with those of the programs that it waits for."""

    def clocks():
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = clocks()
    plugin(*arguments, stdout=subprocess.DEVNULL, timeout=3600, **options)
    return [end - start for start, end in zip(before, clocks(), strict=True)]


def one_file(verb):
    def case(folder, jobs):
        text = "---\n".join(JOB.format(number=number) for number in range(jobs))
        return timed(Plugin(folder), verb, "-f", "-", stdin=text)

    return case


def many_files(verb):
    def case(folder, jobs):
        plugin = Plugin(folder)
        for number in range(jobs):
            (plugin.cwd / f"{number}.yaml").write_text(JOB.format(number=number))
        return timed(plugin, verb, "-f", ".")

    return case


def in_cluster(folder, objects, *command):
    """Times `command` once the objects are submitted, or else their submission."""
    namespace = Namespace(Cluster(), folder)
    try:
        plugin = Plugin(folder, {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path})
        submission = timed(plugin, "apply", "--detach", "-f", "-", stdin="\n".join(map(json.dumps, objects)))
        return timed(plugin, *command) if command else submission
    finally:
        namespace.delete()


def apply(folder, jobs):
    return in_cluster(folder, [job(f"job-{number}", "", suspend=True) for number in range(jobs)])


def strip(folder, count):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job("", "")["spec"]}}
    common = {"apiVersion": "batch/v1", "kind": "CronJob", "spec": spec}
    return in_cluster(folder, [common | {"metadata": {"name": f"cron-{number}"}} for number in range(count)], "strip")


def logs(*flags):
    def case(folder, megabytes):
        line = f"{now()} epoch 3 step 1200/50000 loss=0.1234 lr=3e-4 grad_norm=1.25 tokens/s: 18000\n".encode()
        with StandInApi(folder) as api:
            api.start_pod("a")
            api.logs["a"].add(*[line * (10**6 // len(line))] * megabytes)
            api.end_pod("a")
            api.end_job()
            plugin = Plugin(folder, {"KUBECONFIG": api.kubeconfig(), "PATH": Cluster().path})
            return timed(plugin, "logs", "job/train", *flags)

    return case


def run(folder, files):
    plugin = Plugin(folder)
    for number in range(files):
        path = plugin.cwd / f"package-{number // 100}" / f"module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.touch()
    time.sleep(1)  # git reads again each file that is as new as its index.
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm Start"
    subprocess.run(commit, shell=True, cwd=plugin.cwd, check=True)
    return min(timed(plugin, "run", "--", "true") for _ in range(5))


CASES = {  # What is run, its usual size, and the unit of that.
    "diff": (one_file("diff"), 1000, "Jobs in a file"),
    "diff-folder": (many_files("diff"), 1000, "files"),
    "prepare": (one_file("prepare"), 1000, "Jobs in a file"),
    "prepare-folder": (many_files("prepare"), 1000, "files"),
    "apply": (apply, 100, "Jobs"),
    "strip": (strip, 100, "CronJobs"),
    "logs": (logs(), 100, "MB"),
    "logs-tail": (logs("--tail=10"), 100, "MB"),
    "run": (run, 10_000, "tracked files"),
}

if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or CASES:
        case, usual, unit = CASES[name]
        for factor in (1, 10):
            size = round(usual * factor * float(os.environ.get("SCALE", 1)))
            with tempfile.TemporaryDirectory() as scratch:
                rows.append([name, f"{size:,} {unit}", *(f"{each:.2f} s" for each in case(Path(scratch), size))])
    print("\n".join(table(["CASE", "INPUT", "WALL", "CPU"], rows)))
