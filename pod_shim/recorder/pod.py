"""The recorder of a container. boot starts it with the journal, the container's oldest process and a count."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Callable

from pod_shim import journal as layout
from pod_shim.frames import MAX_PLAIN, RECOVERED, Source
from pod_shim.journal import Journal
from pod_shim.layout import CONFIG_VARIABLE, PUBLIC_KEY_FILE, SHIM_DIR, STATE_DIR, RecorderConfig
from pod_shim.recorder.identity import JournalName, journals_so_far, pod_labels, shim_file
from pod_shim.recorder.log_sink import LogSink
from pod_shim.recorder.loop import Recorder
from pod_shim.recorder.notes import report_untraced
from pod_shim.recorder.sealing import sealer
from pod_shim.recorder.sender import Sender
from pod_shim.recorder.start import opening_records
from pod_shim.recorder.workers import read_file

if TYPE_CHECKING:
    from pod_shim.recorder.sinks import Sink
    from pod_shim.records import Start

NAME = b"lineage-record"
ROTATION = 4 << 20  # The kubelet rotates a log at 10 MiB, counting the prefix that it gives each line.


def _strings(content: bytes) -> list[str]:
    return content.decode(errors="surrogateescape").split("\0")[:-1]


def _command() -> bytes:
    """The init has put it in our standard input before it took a name of its own."""
    return read_file("/proc/self/fd/0") or read_file(f"/proc/{os.getppid()}/cmdline")


def _take_own_name() -> None:
    """A script that waits until `pgrep -f python` finds nothing must not wait for us."""
    with contextlib.suppress(OSError, ValueError):
        start, end = map(int, read_file("/proc/self/stat").split()[47:49])
        with open("/proc/self/mem", "wb", 0) as memory:
            os.pwrite(memory.fileno(), NAME.ljust(end - start, b"\0"), start)
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb") as name:
        name.write(NAME)


class Container:
    def __init__(self, name: JournalName, skipped_arguments: int) -> None:
        self.config = config = RecorderConfig.loads(os.environ[CONFIG_VARIABLE])
        self.name = name
        entries = (entry.partition("=") for entry in _strings(read_file(f"/proc/{os.getppid()}/environ")))
        self.environment = {variable: value for variable, _, value in entries} or dict(os.environ)
        self.start: Start = {
            "t": "start",
            "at": int(name.started),
            "pod": shim_file("pod-name"),
            "namespace": shim_file("pod-namespace"),
            "workload": config.workload,
            "labels": pod_labels(),
            "command": _strings(_command())[skipped_arguments:],
            "environment": {},
            "cwd": os.getcwd(),
            "mounts": list(config.mounts),
            "tasks": config.tasks,
            "no_retries": config.no_retries,
        }
        self.journals = journals_so_far(name)
        index = self.environment.get("JOB_COMPLETION_INDEX", "")
        self.source = Source(
            config.label,
            shim_file("pod-uid"),
            name.container or config.container,
            int(index) if index.isdecimal() else None,
            self.journals[-1][0],
            os.urandom(6).hex(),
        )
        self._seal = sealer(SHIM_DIR, config.public_key or shim_file(PUBLIC_KEY_FILE))
        self.log = LogSink()
        self.sink: Sink = self.log
        if config.collector or config.bundle_dir:
            from pod_shim.recorder.sinks import open_sinks

            self.sink = open_sinks(config, self.source, self.start["pod"], self.log)

    def open_stream(self, source: Source, started: int) -> Sender:
        def deliver(frames: list[bytes]) -> None:
            self.sink.send([self._seal(frame) for frame in frames])

        sender = Sender(source, deliver, MAX_PLAIN, lambda: self.log.written >= self.config.log_budget)
        for record in opening_records({**self.start, "at": started}, self.environment, source, MAX_PLAIN):
            sender.record(record)
        sender.flush()
        return sender

    def recoveries(self) -> list[Callable[[], bool]]:
        """A step function for each journal that a killed attempt left undelivered. Each says when it is done."""
        steps = []
        for attempt, name in self.journals:
            if name.attempt_id != self.name.attempt_id:
                with contextlib.suppress(OSError):
                    path = f"{STATE_DIR}/{'.'.join(name)}"
                    journal = Journal(path)
                    if journal.get(layout.TAIL) and journal.get(layout.RECORDER) != layout.RECORDER_DONE:
                        journal.set(layout.RECORDER, layout.RECORDER_DONE)
                        steps.append(self._recovery(journal, attempt, int(name.started)))
                    else:
                        journal.close()
        return steps

    def _recovery(self, journal: Journal, attempt: int, started: int) -> Callable[[], bool]:
        sender = self.open_stream(
            self.source._replace(attempt=attempt, stream=os.urandom(6).hex() + RECOVERED), started
        )
        if journal.get(layout.RECLAIMED):
            sender.gap("JournalFull", "the killed attempt's oldest entries were no longer in its journal")
        recorder = Recorder(self.config, journal, sender, self.environment)
        recorder.end(taken_over=self.start["at"] - 10**7)  # Files are stamped by a clock that lags by a tick.

        def step() -> bool:
            done = recorder.wind_up(self.config.hash_timeout_failed)
            if done:
                recorder.close(None)
                journal.discard_entries()
            return done

        return step

    def time_to_finish(self, exit_code: int | None) -> float:
        seconds = self.config.hash_timeout_failed if exit_code else self.config.hash_timeout
        if not self.config.deadline:
            return seconds
        # A Job's clock started before its pod's, by how much we cannot know.
        pod_started = min(os.lstat(f"{SHIM_DIR}/..data").st_mtime, int(self.journals[0][1].started) / 1e9)
        return min(seconds, max((pod_started + self.config.deadline - time.time() - 2) / 2, 0.2))

    def log_may_have_rotated(self) -> bool:
        """The init's count of bytes written includes those of all the processes that have ended."""
        counts = read_file(f"/proc/{os.getppid()}/io").split()
        wrote_enough = not counts or int(counts[3]) + self.log.written > ROTATION
        return wrote_enough and time.time_ns() - self.start["at"] > 2e9 + self.log.written * 3e4


def main() -> None:
    path, root, skipped_arguments = sys.argv[1:]
    journal = Journal(path)
    container = Container(JournalName(*os.path.basename(path).split(".")), int(skipped_arguments))
    journal.set(layout.RECORDER, layout.RECORDER_RUNNING)  # Until here, boot would try another Python.
    _take_own_name()
    os.chdir("/")
    sender = container.open_stream(container.source, container.start["at"])
    if int(root) != os.getppid():
        launcher = read_file(f"/proc/{root}/comm").strip()
        report_untraced(sender, launcher, "started the workload and cannot be traced")
    recorder = Recorder(container.config, journal, sender, container.environment)
    recoveries = container.recoveries()

    def recover() -> bool:
        recoveries[:] = [step for step in recoveries if not step()]
        return bool(recoveries)

    exit_code = recorder.follow(recover)
    recorder.finish(exit_code, container.time_to_finish(exit_code))
    while recover():
        time.sleep(0.005)
    container.sink.close(0.4 if recorder.terminated else 6)
    if exit_code == 0 and not recorder.terminated and container.log_may_have_rotated():
        container.log.restate()
    journal.set(layout.RECORDER, layout.RECORDER_DONE)
    os._exit(0)
