"""The recorder of a container. boot starts it with the journal, the container's oldest process and a count."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Callable

from pod_shim.protocol import journal as layout
from pod_shim.protocol.frames import MAX_PLAIN, RECOVERED, REPLAY, Source
from pod_shim.protocol.journal import Journal
from pod_shim.protocol.layout import (
    CONFIG_VARIABLE,
    INDEX_VARIABLE,
    PUBLIC_KEY_FILE,
    SHIM_DIR,
    STATE_DIR,
    RecorderConfig,
    WorkloadReference,
    number_in,
)
from pod_shim.recorder.ending import SENDING
from pod_shim.recorder.environment.start import opening_records, secrets_of
from pod_shim.recorder.identity import JournalName, journals_so_far, pod_labels, shim_file
from pod_shim.recorder.loop import Recorder
from pod_shim.recorder.notes import report_untraced
from pod_shim.recorder.reading import read_counts, read_file
from pod_shim.recorder.transport.log_sink import LogSink
from pod_shim.recorder.transport.sealing import sealer
from pod_shim.recorder.transport.sender import Sender

if TYPE_CHECKING:
    from pod_shim.protocol.records import Start
    from pod_shim.recorder.transport.sinks import Sink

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


def _with_firing_time(config: RecorderConfig, labels: dict[str, str]) -> RecorderConfig:
    """A CronJob names each Job by the minute for which it was scheduled."""
    workload = WorkloadReference.parse(config.workload)
    owner, _, minute = labels.get("job-name", "").rpartition("-")
    if workload.is_schedule and owner == workload.name and minute.isdecimal() and int(minute) * 60 <= time.time():
        return config._replace(submitted=int(minute) * 60)
    return config


def _stream_name(journal: Journal, name: JournalName) -> str:
    """A recorder that follows an evicted one repeats all its work, unless the journal's start is gone."""
    evictions = journal.get(layout.EVICTIONS)
    own = f"{int(name.started) % 16**12:012x}"
    if not evictions:
        return own
    return os.urandom(6).hex() if journal.get(layout.RECLAIMED) else f"{own}{REPLAY}{evictions}"


class Container:
    def __init__(self, journal: Journal, name: JournalName, skipped_arguments: int) -> None:
        labels = pod_labels()
        self.config = config = _with_firing_time(RecorderConfig.loads(os.environ[CONFIG_VARIABLE]), labels)
        self.name, self._journal = name, journal
        entries = (entry.partition("=") for entry in _strings(read_file(f"/proc/{os.getppid()}/environ")))
        self.environment = {variable: value for variable, _, value in entries} or dict(os.environ)
        self.start: Start = {
            "t": "start",
            "at": int(name.started),
            "pod": shim_file("pod-name"),
            "namespace": shim_file("pod-namespace"),
            "workload": config.workload,
            "labels": labels,
            "command": _strings(_command())[skipped_arguments:],
            "environment": {},
            "cwd": os.getcwd(),
            "mounts": list(config.mounts),
            "tasks": config.tasks,
            "no_retries": config.no_retries,
            "declared": list(config.plain_variables) if config.may_gain_variables else None,
        }
        self._secrets = secrets_of(config, self.environment)
        self.journals = journals_so_far(name)
        self.source = Source(
            config.label,
            shim_file("pod-uid"),
            name.container or config.container,
            number_in(self.environment, INDEX_VARIABLE),
            self.journals[-1][0],
            _stream_name(journal, name),
        )
        self._seal = sealer(SHIM_DIR, config.public_key or shim_file(PUBLIC_KEY_FILE))
        self.log = LogSink(withholds=bool(config.message_file))
        self._logged_before = 0 if config.message_file else journal.get(layout.LOGGED)
        self.sink: Sink = self.log
        if config.collector or config.bundle_dir:  # Most pods have the log alone, and need not compile the rest.
            from pod_shim.recorder.transport.sinks import open_sinks

            self.sink = open_sinks(config, self.source, self.start["pod"], self.log)

    def open_stream(self, source: Source, started: int) -> Sender:
        def deliver(frames: list[bytes]) -> None:
            self.sink.send([self._seal(frame) for frame in frames])

        def log_used() -> int:
            self._journal.set(layout.LOGGED, self._logged_before + self.log.written)
            return self._logged_before + self.log.written

        sender = Sender(source, deliver, MAX_PLAIN, self._secrets, self.config.log_budget, log_used)
        for record in opening_records(
            {**self.start, "at": started}, self.environment, self._secrets, source, MAX_PLAIN
        ):
            sender.record(record)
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
        patient = self.config._replace(hold=0, deadline=0)  # These limit the end of the attempt that runs now.
        recorder = Recorder(patient, journal, sender, self.environment, started)
        recorder.begin(self.start["command"])
        recorder.end(failed=True, taken_over=self.start["at"] - 10**7)  # Files are stamped by a clock that lags.

        def step() -> bool:
            done = recorder.wind_up()
            if done:
                recorder.close(None)
                journal.discard_entries()
            return done

        return step

    def owes_log_its_record(self, exit_code: int | None, was_terminated: bool) -> bool:
        if self.config.message_file:  # The end of a failed container's log is its message, unless it wrote one.
            return exit_code == 0 or bool(read_file(self.config.message_file))
        return exit_code == 0 and not was_terminated and self._log_may_have_rotated()

    def _log_may_have_rotated(self) -> bool:
        """The init's counts include all the processes that have ended. What went to a disk did not go to the log."""
        counts = read_counts(f"/proc/{os.getppid()}/io")
        elsewhere = counts.get(b"write_bytes:", 0)
        wrote_enough = not counts or max(counts[b"wchar:"] - elsewhere, 0) + self.log.written > ROTATION
        seconds = (time.time_ns() - self.start["at"]) / 1e9
        return wrote_enough and seconds > 2 + self.log.written * 30e-6  # A short task is not held up for it.


def main() -> None:
    path, root, skipped_arguments = sys.argv[1:]
    journal = Journal(path)
    container = Container(journal, JournalName(*os.path.basename(path).split(".")), int(skipped_arguments))
    journal.set(layout.HEARTBEAT, time.time_ns())  # Or the time that starting took would count as silence.
    journal.set(layout.RECORDER, layout.RECORDER_RUNNING)  # Until here, boot would try another Python.
    _take_own_name()
    os.chdir("/")
    sender = container.open_stream(container.source, container.start["at"])
    if int(root) != os.getppid():
        launcher = read_file(f"/proc/{root}/comm").strip()
        report_untraced(sender, container.config, launcher, "started the workload and cannot be traced")
    recorder = Recorder(container.config, journal, sender, container.environment, container.start["at"])
    recorder.begin(container.start["command"])
    if journal.get(layout.RECLAIMED):
        sender.gap("NoMemory", "the recorder made room for the workload, and its journal no longer held all")
    recoveries = container.recoveries()

    def recover() -> bool:
        recoveries[:] = [step for step in recoveries if not step()]
        return bool(recoveries)

    exit_code = recorder.follow(recover)
    recorder.finish(exit_code)
    leave_by = recorder.ending().leave_by
    while recover() and time.monotonic() < leave_by - SENDING:
        time.sleep(0.005)
    container.sink.close(min(max(leave_by - time.monotonic() - 0.2, 0), 6))
    if container.owes_log_its_record(exit_code, bool(recorder.terminated)):
        container.log.restate()
    journal.set(layout.RECORDER, layout.RECORDER_DONE)
    os._exit(0)
