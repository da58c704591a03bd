"""Runs that follow one another on the same files, so that each may take its hashes from those before.

Files change between the runs and during them, always to the same size and modification time.
"""

import json
import sys
import threading
from collections import Counter
from urllib.request import urlopen

from benchmarks.chaos.oracle import Outcome, stale_hashes
from benchmarks.chaos.server import CHANGES, FILE_SIZE, PORT, server_for
from tests.support.cluster import job
from tests.support.plugin import ROOT

NAMES = [f"shard-{number}" for number in range(24)]
# The last few stay as they are for minutes, which is the other way for a hash to be kept.
_OFTEN, _SELDOM = NAMES[:16], NAMES[16:]
STEPS = ("written", "changed before the read", "changed while open", "changed after the read")


class InPods:
    def __init__(self, namespace, volume, plugin):
        self.namespace, self.plugin = namespace, plugin
        fill = f'mkdir -m777 "$0" && cd "$0" && for name; do head -c{FILE_SIZE} /dev/urandom >$name; done'
        namespace.on_node("sh", "-c", fill, f"{volume}/shards", *NAMES)

    def ask_server(self, path):
        proxy = f"/api/v1/namespaces/{self.namespace.name}/services/server:{PORT}/proxy"
        self.namespace.kubectl("get", "--raw", proxy + path)

    def run(self, name, steps):
        script = f'python3 -Bm benchmarks.chaos.reuse_round /data/shards http://server:{PORT} "$0"; exit $?'
        manifest = job(name, ["sh", "-c", script, steps], claims=["data"], container={"workingDir": "/data"})
        self.plugin.apply(manifest, "--collector=none", code=None, timeout=900)
        return self.namespace.kubectl("logs", f"job/{name}"), self.plugin.json("show", f"job/{name}")


class Locally:
    def __init__(self, plugin):
        self.plugin, self.folder = plugin, plugin.cwd / "shards"
        self.folder.mkdir()
        for name in NAMES:
            (self.folder / name).write_text(name.ljust(FILE_SIZE))
        server = server_for(self.folder, ("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"

    def ask_server(self, path):
        urlopen(self.url + path).close()

    def run(self, name, steps):
        command = [sys.executable, "-Bm", "benchmarks.chaos.reuse_round", self.folder, self.url, steps]
        ran = self.plugin("run", f"--name={name}", "--", *command, env={"PYTHONPATH": str(ROOT)}, code=None)
        return ran.stdout, self.plugin.json("show")


def steps_for(number, chance):
    """The first run writes most files, so that their hashes are known."""
    if number == 0:
        return [("written", name, CHANGES[place % len(CHANGES)], 0) for place, name in enumerate(_OFTEN)]
    doings = dict.fromkeys(NAMES, "read") | {name: chance.choice(STEPS) for name in chance.sample(_OFTEN, 8)}
    steps = [(step, name, chance.choice(CHANGES), chance.choice([0, 0, 0.1])) for name, step in doings.items()]
    chance.shuffle(steps)
    if number > 1 and chance.random() < 0.2:
        steps.insert(chance.randrange(len(steps)), ("die", "", "", 0))
    return steps


def reuse_hashes(place, rounds, chance):
    total = Outcome()
    for number in range(rounds):
        between = chance.sample(_OFTEN, 3) if number else []
        if number % 10 == 9:
            between.append(chance.choice(_SELDOM))
        for name in between:
            place.ask_server(f"/change/{chance.randrange(len(CHANGES))}/{name}")
        steps = steps_for(number, chance)
        output, record = place.run(f"round-{number}", json.dumps(steps))
        events = [json.loads(line) for line in output.splitlines() if line.startswith('{"event"')]
        uses = [use for task in record["tasks"] for use in task["inputs"] + task["outputs"]]
        counts = Counter({"reuse: runs": 1, "reuse: files changed between runs": len(between)})
        counts["reuse: files changed during runs"] = sum(step[0] in STEPS for step in steps)
        counts["reuse: hashes reused"] = sum(bool(use.get("reused")) for use in uses)
        counts["hashes checked"] = sum(bool(use["sha256"]) for use in uses)
        evidence = {"steps": steps, "events": events, "record": record}
        total += Outcome.judged(f"round-{number}", counts, stale_hashes(record, events), evidence)
    return total
