"""Syncs the stores of a chaos run with a folder and the collector, kills those syncs, and compares what they leave."""

import contextlib
import os
import signal
import subprocess
import time
from collections import Counter

from benchmarks.chaos.oracle import Outcome, differences, lies_in
from kubectl_lineage import open_store


class Syncs:
    def __init__(self, namespace, folder, chance):
        self._namespace, self._remotes, self._chance = namespace, (folder, "collector"), chance
        self._usual_seconds = 1.0
        self._outcome = Outcome()

    def keep_killing(self, machines, stop):
        """While the stores are being written, and the collector is being killed."""
        while not stop.wait(self._chance.uniform(2, 8)):
            self._sync(self._chance.choice(machines), self._chance.choice(self._remotes), self._patience())

    def settle(self, machines, newcomer, diaries, kills):
        """All must give the same, true answers afterwards. `diaries` are by job. `kills` are for each remote."""
        recorded = {run_id for machine in machines for run_id in answers_of(machine)}
        for machine, verdict in zip(machines, ("good", "bad"), strict=True):
            machine("tag", min(answers_of(machine)), f"verdict={verdict}", f"seen-by-{machine.cwd.parent.name}")
        for machine in (*machines, newcomer):
            for remote in self._remotes:
                for _ in range(kills):
                    self._sync(machine, remote, self._patience())
                self._finish(machine, remote)
        for remote in self._remotes:  # The first has yet to hear from the second.
            self._finish(machines[0], remote)
        answers = {machine.cwd.parent.name: answers_of(machine) for machine in (*machines, newcomer)}
        violations = list(differences(answers, recorded))
        merged = [answer["show"] for answer in answers[newcomer.cwd.parent.name].values()]
        for record in merged:
            if record["workload"]["name"] in diaries:
                violations += lies_in(record, diaries[record["workload"]["name"]])
        counts = Counter({"sync: runs compared": len(merged)})
        return self._outcome + Outcome.judged("sync", counts, violations, answers)

    def _patience(self):
        """The first part of a sync's time goes to starting Python."""
        return self._usual_seconds * self._chance.uniform(0.4, 1)

    def _finish(self, machine, remote):
        """A collector that has just been killed may take a while to answer."""
        for _ in range(20):
            code, said = self._sync(machine, remote, None)
            if code == 0:
                return
            time.sleep(1)
        self._outcome.violations.append(f"sync: it does not recover: {said}")

    def _sync(self, machine, remote, patience):
        started = time.monotonic()
        with machine.start("sync", remote, "-n", self._namespace.name, start_new_session=True) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=patience or 600)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                self._outcome.counts["sync: killed"] += 1
                self._usual_seconds *= 1.1
                return None, "killed"
            said = process.communicate()[1]
        self._usual_seconds = time.monotonic() - started
        self._outcome.counts["sync: ended by itself"] += 1
        if "Traceback" in said:
            self._outcome.violations.append(f"sync: it crashed: {said}")
        return process.returncode, said


def answers_of(machine):
    store = open_store(machine.store)
    ids = [run["id"] for run in store.runs().to_dict()["items"]]
    return {each: {"show": store.show(each).to_dict(), "trace": store.trace(each).to_dict()} for each in ids}
