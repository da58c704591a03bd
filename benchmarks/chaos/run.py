"""Trains while things are killed: `python -m benchmarks.chaos.run [SEED [TASKS]]`, by default seed 1 and 200 tasks.

Pods are deleted, trainings and recorders are killed, logs are flooded, and the client and the collector are killed.
Some Jobs have a liveness probe, a deadline or resource limits, and go right up to them. The seed decides all but
the timing. Each record that any client stores is judged by oracle.py.
The trainings also fetch by HTTP, other runs reuse hashes of files that change (reuse.py), and the stores are
synced by commands that are killed (sync.py).
Exits with 1 after a changed result, a second execution, a wrong hash, a partial record shown as complete, or stores
that answer differently once they are synced.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos import reuse_round, server, training
from benchmarks.chaos.oracle import Outcome, diaries_in, harm_done, lies_in
from benchmarks.chaos.reuse import InPods, Locally, reuse_hashes
from benchmarks.chaos.sync import Syncs
from kubectl_lineage.views.text import table
from tests.support import chart
from tests.support.cluster import Cluster, eventually, job
from tests.support.plugin import Plugin

JOBS_AT_ONCE = 5
DELETIONS = {"pod deleted": ["--grace-period=3"], "pod killed": ["--grace-period=0", "--force"]}
FAULTS = {None: 12, "crash": 3, "recorder killed": 2, "log flood": 1, "pod deleted": 2, "pod killed": 2}
CLIENTS = {"follows": 2, "is killed": 4, "attaches at the end": 2, "attaches after deletion": 1}
PRESSURES = {"": 6, "probe": 2, "deadline": 1, "limits": 2, "many saves": 2, "libraries": 2}
DEADLINE = 90
MACHINES = ("submitter", "colleague", "newcomer", "laptop")


@dataclass
class Plan:
    name: str
    faults: list  # For each index: the fault of its first execution, the step it comes after, and seconds a step.
    client: str
    restart_policy: str
    uses_collector: bool
    seed: float
    pressure: str = ""

    @property
    def tasks(self):
        return sum(2 if fault in ("crash", *DELETIONS) else 1 for fault, _, _ in self.faults)


def plans_for(seed, tasks):
    chance, plans = random.Random(seed), []

    def pick(weights):
        return chance.choices(list(weights), weights.values())[0]

    while sum(plan.tasks for plan in plans) < tasks:
        faults = [
            (pick(FAULTS), chance.randrange(training.STEPS), chance.choice([0, 0.05, 0.6]))
            for _ in range(chance.randint(1, 3))
        ]
        client, policy = pick(CLIENTS), chance.choice(["Never", "OnFailure"])
        uses_collector = client == "attaches after deletion" or chance.random() < 0.5
        pressure = pick(PRESSURES)
        faults = [(None, 0, 0)] if pressure == "deadline" else faults  # Retries would pass it by themselves.
        plans.append(Plan(f"train-{len(plans)}", faults, client, policy, uses_collector, chance.random(), pressure))
    return plans


class Trial:
    """One Job, from its submission to the verdict."""

    def __init__(self, plan, namespace, volume, plugin, elsewhere):
        self.plan, self.namespace, self.volume = plan, namespace, volume
        self.plugin, self.elsewhere = plugin, elsewhere
        self.chance = random.Random(plan.seed)
        self.target = f"job/{plan.name}"
        self.records, self.diaries, self.deleted_pods = [], [], set()
        self.is_over = threading.Event()

    def run(self):
        with ThreadPoolExecutor() as pool:
            deletions = [
                pool.submit(self._delete_pod, index, fault, self.chance.uniform(0, 2))
                for index, (fault, _, _) in enumerate(self.plan.faults)
                if fault in DELETIONS
            ]
            try:
                self._submit_and_record()
            finally:
                self.is_over.set()
        for deletion in deletions:
            deletion.result()
        self.namespace.kubectl("delete", self.target, "--ignore-not-found", "--wait=false")
        return self._judge()

    def _manifest(self):
        plan, pods = self.plan, len(self.plan.faults)
        uid = {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
        # The shell keeps the training from being PID 1, which could not kill itself.
        script = (
            f"python3 -Bm benchmarks.chaos.training {plan.name} '{json.dumps(plan.faults)}' '{plan.pressure}'; exit $?"
        )
        shell = ["sh", "-c", script if any(fault == "crash" for fault, _, _ in plan.faults) else f"exec {script}"]
        spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "backoffLimit": 20}
        pod = {"restartPolicy": plan.restart_policy}
        container = {"env": [uid], "workingDir": "/data"}
        if plan.pressure == "probe":
            is_training = {"command": ["sh", "-c", "[ ! -e /tmp/ended ]"]}
            container["livenessProbe"] = {"exec": is_training, "periodSeconds": 4, "timeoutSeconds": 60}
        elif plan.pressure == "deadline":
            spec["activeDeadlineSeconds"] = DEADLINE
        if plan.pressure in ("deadline", "limits"):
            limits = {"cpu": "300m", "memory": f"{training.MEMORY_LIMIT}Mi"}
            container["resources"] = {"limits": limits, "requests": {"cpu": "50m"}}
        packages = plan.pressure == "libraries"
        return job(plan.name, shell, claims=["data"], packages=packages, container=container, pod=pod, **spec)

    def _submit_and_record(self):
        manifest = self.plugin.cwd / f"{self.plan.name}.json"
        manifest.write_text(json.dumps(self._manifest()))
        apply = ["apply", "-f", manifest, f"--collector={'auto' if self.plan.uses_collector else 'none'}"]
        apply += ["--hash-timeout=10m"]  # So that only a pod's own limits end the hashing of its ballast.
        if self.plan.client == "is killed":
            self._start_and_kill(apply)
            self._keep_record(self.plugin)
        if self.plan.client in ("follows", "is killed"):
            self.plugin(*apply, timeout=900)
            self._keep_record(self.plugin)
            if self.chance.random() < 0.5:
                return
        else:
            self.plugin(*apply, "--detach")
            self.namespace.kubectl("wait", self.target, "--for=condition=Complete", "--timeout=270s")
        is_deleted = self.plan.client == "attaches after deletion"
        if is_deleted:
            self.namespace.kubectl("delete", self.target, "--cascade=foreground")
        attached = self.elsewhere("attach", self.target, code=None if is_deleted else 0)
        assert "Traceback" not in attached.stderr, attached.stderr
        self._keep_record(self.elsewhere)

    def _start_and_kill(self, arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
        with self.plugin.start(*arguments, **quiet) as client:
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(self.chance.uniform(0.3, 8) * max(os.getloadavg()[0] / os.cpu_count() / 4, 1))
            if client.poll() is None:
                os.killpg(client.pid, self.chance.choice([signal.SIGKILL, signal.SIGINT, signal.SIGTERM]))

    def _keep_record(self, plugin):
        shown = plugin("show", self.target, "-ojson", code=None)
        assert "Traceback" not in shown.stderr, shown.stderr
        self.records += [json.loads(shown.stdout)] if shown.stdout else []

    def _delete_pod(self, index, fault, delay):
        wait = f"timeout 5 sh -c 'until [ -e {self.volume}/{self.plan.name}/{index}/suffered ]; do sleep .2; done'"
        while not self.namespace.on_node("sh", "-c", f"{wait} && echo now; true"):
            if self.is_over.is_set():
                return
        time.sleep(delay)
        selector = f"--selector=job-name={self.plan.name},batch.kubernetes.io/job-completion-index={index}"
        for pod in self.namespace.get("pods", selector)["items"]:
            self.deleted_pods.add(pod["metadata"]["uid"])
            deletion = ["delete", "pod", pod["metadata"]["name"], "--wait=false", "--ignore-not-found"]
            self.namespace.kubectl(*deletion, *DELETIONS[fault])

    def _judge(self):
        plan, on_node = self.plan, self.namespace.on_node
        self.diaries = diaries = diaries_in(on_node("sh", "-c", f"cat {self.volume}/diary/{plan.name}.*"))
        listed = on_node("sh", "-c", f"cd {self.volume}/{plan.name} && grep -H . */model; true").splitlines()
        models = {int(line.partition("/")[0]): line.partition(":")[2] for line in listed}
        violations = list(harm_done(plan.name, len(plan.faults), diaries, models, self.deleted_pods))
        violations += [lie for record in self.records for lie in lies_in(record, diaries)]
        counts = Counter({"jobs": 1, "tasks": len(diaries), f"client {plan.client}": 1})
        counts[f"pressure: {plan.pressure or 'none'}"] += len(diaries)
        counts.update(f"fault: {diary.fault}" for diary in diaries if diary.fault)
        for record in self.records:
            counts["records complete" if record["complete"] else "records not complete"] += 1
            counts.update({f"gap: {gap['reason']}" for gap in record["gaps"]})
            uses = (use for task in record["tasks"] for side in ("inputs", "outputs") for use in task[side])
            counts["hashes checked"] += sum(bool(use["sha256"]) for use in uses)
        counts.update(f"http: {event['delivery']}" for diary in diaries for event in diary.all("fetching"))
        evidence = {"plan": vars(plan), "records": self.records, "diaries": [diary.events for diary in diaries]}
        return Outcome.judged(plan.name, counts, violations, evidence)


def kill_collectors(release, chance, stop):
    kills = 0
    while not stop.wait(chance.uniform(20, 60) if kills else chance.uniform(2, 5)):
        release.home.kubectl("delete", "pod", "--selector=app.kubernetes.io/component=collector", "--force")
        kills += 1
        eventually(lambda: stop.is_set() or release.collector("readyz") == "ok", timeout=600, interval=2)
    return kills


def install(release, has_volume, **values):
    """Without a volume, the collector forgets all at each kill."""
    release.home.claim("frames")
    persistence = {"enabled": True, "existingClaim": "frames"} if has_volume else {"enabled": False}
    release.install(collector={"persistence": persistence}, **values)


def prepare(namespace):
    """Makes the volume, and starts the server. Returns the volume's folder on the node."""
    programs = [Path(module.__file__) for module in (training, reuse_round, server)]
    files = {f"benchmarks/chaos/{program.name}": program.read_text() for program in programs}
    volume = namespace.claim("data", {**training.INPUTS, **files, "diary/.keep": ""})
    command = ["python3", "-Bm", "benchmarks.chaos.server", "/data/shards"]
    # A readiness probe would take it out of its Service whenever the node is busy.
    is_up = {"tcpSocket": {"port": server.PORT}, "periodSeconds": 1, "failureThreshold": 600}
    container = {"workingDir": "/data", "startupProbe": is_up}
    namespace.apply(
        job("server", command, claims=["data"], container=container, pod={"terminationGracePeriodSeconds": 0})
    )
    service = {"selector": {"job-name": "server"}, "ports": [{"port": server.PORT}]}
    namespace.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "server"}, "spec": service})
    proxy = f"/api/v1/namespaces/{namespace.name}/services/server:{server.PORT}/proxy/whole/rows.bin"
    eventually(lambda: namespace.kubectl("get", "--raw", proxy, check=False))
    return volume


def run_chaos(release, folder, seed, plans, rounds, sync_kills, report=lambda outcome: None):
    """`rounds` is the number of runs that reuse hashes, in pods and again locally."""
    namespace = release.unlabelled
    volume = prepare(namespace)
    environment = {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path}
    *machines, newcomer, laptop = (Plugin(folder / name, environment) for name in MACHINES)
    syncs, stop, diaries = Syncs(namespace, folder / "remote", random.Random(seed)), threading.Event(), {}

    def attempt(name, work, *arguments):
        try:
            outcome = work(*arguments)
        except (AssertionError, subprocess.SubprocessError) as error:
            outcome = Outcome(violations=[f"{name}: a command failed: {str(error)[-2000:]}"])
        report(outcome)
        return outcome

    def train(plan):
        trial = Trial(plan, namespace, volume, *machines)
        outcome = attempt(plan.name, trial.run)
        if trial.diaries:  # There are none if a command failed, and then its record cannot be judged.
            diaries[plan.name] = trial.diaries
        return outcome

    with ThreadPoolExecutor() as beside, ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        places = InPods(namespace, volume, machines[0]), Locally(laptop)
        reuses = [beside.submit(attempt, "reuse", reuse_hashes, each, rounds, random.Random(seed)) for each in places]
        kills = beside.submit(kill_collectors, release, random.Random(seed), stop)
        syncing = beside.submit(syncs.keep_killing, machines, stop)
        try:
            total = sum([*pool.map(train, plans), *(reuse.result() for reuse in reuses)], Outcome())
        finally:
            stop.set()
    syncing.result()
    total.counts["collector killed"] = kills.result()
    release.await_ready()
    return total + attempt("sync", syncs.settle, machines, newcomer, diaries, sync_kills)


def main(seed=1, tasks=200):
    def report(outcome):
        print("\n".join(outcome.violations) or ".", end="\n" * bool(outcome.violations), file=sys.stderr, flush=True)

    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # An automatic sync may still be writing.
    with scratch as folder, chart.release(Cluster(), Path(folder)) as release:
        install(release, has_volume=seed % 2, webhook={"enabled": False})
        total = run_chaos(release, Path(folder), seed, plans_for(seed, tasks), max(tasks // 8, 2), 5, report)
    rows = [[name, str(number)] for name, number in sorted(total.counts.items())]
    print("", *table(["WHAT", "COUNT"], [*rows, ["violations", str(len(total.violations))]]), sep="\n")
    return bool(total.violations)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
