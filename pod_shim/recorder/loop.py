"""The recorder's main loop, for pods and for local commands alike."""

from __future__ import annotations

import gc
import os
import signal
import time
from typing import TYPE_CHECKING, Callable, Mapping, Sequence

from pod_shim.hooks import UNRECORDED_SCOPE
from pod_shim.protocol import journal as layout
from pod_shim.protocol.journal import Event, Journal
from pod_shim.recorder.ending import NOT_WAITING, Ending, plan_ending, wait_for_inputs
from pod_shim.recorder.facts import Facts
from pod_shim.recorder.files.hashing import Hasher
from pod_shim.recorder.files.inputs import Inputs
from pod_shim.recorder.files.known import Known
from pod_shim.recorder.files.open_files import OpenFiles
from pod_shim.recorder.files.paths import Paths
from pod_shim.recorder.files.readers import Readers
from pod_shim.recorder.files.steps import Files
from pod_shim.recorder.files.watcher import Watcher
from pod_shim.recorder.notes import Notes
from pod_shim.recorder.quota import Quota
from pod_shim.recorder.reading import read_file
from pod_shim.recorder.workers import Workers

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.recorder.transport.sender import Sender

NEWS, WORK_DONE = signal.SIGUSR1, signal.SIGUSR2  # The first says to look at the journal's header.
SIGNALS = {NEWS, WORK_DONE}  # The parent has blocked them both.
BUSY_POLL, IDLE_POLL = 0.02, 0.7
FIRST_WORDS = 0.2  # Seconds after SIGTERM at which all that is known leaves, hashed or not.
FIRST_PACE, SLOWEST_PACE, LONGEST_SETTLING = 2, 30, 5  # Seconds between frames, and from the last step to Idle.
HEAD_START = 0.01  # Seconds of CPU that the journal may take before the workers get any of the quota.


class Recorder:
    def __init__(
        self,
        config: RecorderConfig,
        journal: Journal,
        sender: Sender,
        environment: Mapping[str, str],
        started: int,
        store: str = "",
    ) -> None:
        gc.set_threshold(10_000)  # Files in hand make no cycles, and searching them for some is slow.
        self._config, self._journal, self._sender = config, journal, sender
        paths = Paths(config, environment, read_file("/proc/self/mountinfo"))
        self._quota = Quota()
        self._workers = Workers(lambda: os.kill(os.getpid(), WORK_DONE), self._quota)
        hasher, open_files = Hasher(config, paths, self._workers, journal), OpenFiles()
        known = Known(config, paths, store)
        self._inputs = Inputs(config, hasher, known, self._workers, sender)
        if config.workload and config.hash == "auto":
            self._inputs.share_with_ranks(environment, config.pods)
        self._started = started
        self._watcher = Watcher(paths, hasher, known, self._workers, open_files, self._inputs, sender)
        self._files = Files(paths, hasher, self._workers, self._inputs, self._watcher, sender, started)
        self._readers = Readers(open_files, self._files)
        self._notes = Notes(config, paths, hasher, self._workers, self._files, sender)
        self._facts = Facts(config, environment, self._files, self._notes.add_object)
        self._notes.pass_on = self._facts.add_note
        self._inputs.on_hashed, self._watcher.on_hashed = self._facts.input_hashed, self._facts.output_hashed
        self._handlers = {
            **self._files.handlers,
            **dict.fromkeys(layout.SOCKET_KINDS, self._facts.add_socket_event),
            layout.VIEW: self._readers.note_mapping,
            layout.NOTE: self._notes.add,
            layout.UNTRACED: self._notes.untraced,
        }
        self._parent = os.getppid()
        self._tail = 0  # Where the journal ended when we last looked, at `_read_at`.
        self._read_at = 0
        self._ended = self.terminated = 0.0
        self._inputs_until = float("inf")
        self._failed = False
        self._swept = False
        self._said_all = False  # Since SIGTERM.
        self._idle = False  # That was the last thing sent.
        self._active_at = time.monotonic()
        self._flushes = 0

    def begin(self, command: Sequence[str]) -> None:
        self._facts.begin(self._quota.cores, command)

    def follow(self, also: Callable[[], bool] = lambda: False) -> int | None:
        """Records until the workload ends. Returns its exit code, or None if whoever started us is gone."""
        pause = BUSY_POLL
        while not (code := self._journal.get(layout.EXIT_CODE)):
            if os.getppid() != self._parent:
                return None
            self._notice_termination()
            if self._quota.debt() > HEAD_START and not self.terminated:
                self._send_in_time()
                self._sleep(self._quota.pause())
                continue
            tail, other_work = self._tail, also()
            self._step()
            self._readers.tend()
            self._workers.start_threads()
            self._send_in_time()
            # Only the workload resets the pause: our own second look at an output says nothing about it.
            pause = BUSY_POLL if tail != self._tail or self.terminated else min(pause * 1.1, IDLE_POLL)
            if self._can_read():
                self._sleep(0)
            elif self._is_busy() or self._sender.listing.busy or other_work:
                self._sleep(max(BUSY_POLL, self._quota.pause()))
            else:
                self._sleep(pause)
        return code - 1

    def end(self, failed: bool, taken_over: int = 0) -> None:
        """Nothing that the journal gets from now on counts. If a later attempt has `taken_over`, it still runs."""
        self._tail = self._journal.get(layout.TAIL)
        self._ended, self._failed = time.monotonic(), failed
        self._watcher.ended, self._watcher.taken_over = True, taken_over
        if not taken_over:
            self._inputs_until = self._ended + wait_for_inputs(self._config, (time.time_ns() - self._started) / 1e9)
            self._workers.background = self._quota.applies = False

    def ending(self) -> Ending:
        return plan_ending(self._config, self._failed, self._ended, self.terminated)

    def wind_up(self) -> bool:
        """One step towards a finished record. Returns whether it is finished."""
        limit = self.ending().limit
        if time.monotonic() > limit.hash_until and (self._swept or self._journal.unread(self._tail)):
            self._sender.why_late = limit.why
            self._give_up()
            return True
        if time.monotonic() > self._inputs_until and not self.terminated:  # Then no setting would give more time.
            self._inputs_until, self._sender.why_late = float("inf"), NOT_WAITING
            self._inputs.skip_large()
        if self._step() and not self._swept:
            self._swept = True
            self._sweep()
            self._step()
        if self._swept and not self._workers.busy and not self._files.busy:
            self._sender.listing.settle(self._workers)
            if not self._workers.busy:
                return True
        self._send_in_time()
        return False

    def finish(self, exit_code: int | None) -> None:
        self.end(failed=bool(exit_code))
        while True:
            self._notice_termination()
            self._journal.set(layout.LEAVE_BY, int(min(self.ending().leave_by * 1e9, 2**62)))
            if self.wind_up():
                break
            self._sleep(0 if self._can_read() or not self._workers.unfinished else BUSY_POLL)
        self.close(exit_code)

    def close(self, exit_code: int | None) -> None:
        self._facts.flush(final=True)
        self._notes.flush(final=True)
        if not self._journal.get(layout.ATTACHED):
            self._notes.nothing_attached()
        terminated = bool(self.terminated)
        self._sender.flush({"t": "end", "at": time.time_ns(), "exit_code": exit_code, "terminated": terminated})

    def _is_busy(self) -> bool:
        return self._files.busy or self._notes.busy or self._facts.busy

    def _can_read(self) -> bool:
        return self._journal.unread(self._tail) > layout.STEP and not (self._workers.full or self._watcher.full)

    def _sleep(self, seconds: float) -> None:
        signal.sigtimedwait(SIGNALS, seconds)

    def _notice_termination(self) -> None:
        if not self.terminated and (moment := self._journal.get(layout.TERMINATED)):
            self.terminated = moment / 1e9
            if not self._ended:
                self._step()
                self._sweep()

    def _sweep(self) -> None:
        self._watcher.sweep(self._files.outputs)
        self._readers.look_at_all()

    def _step(self) -> bool:
        """Returns whether it has caught up with the journal."""
        ended = bool(self._ended)
        if ended:
            self._journal.set(layout.HEARTBEAT, time.time_ns())
        self._workers.deliver_results()
        waiting = self._workers.take_waiting_for_journal()
        if not ended:
            self._read_at, self._tail = time.time_ns(), self._journal.get(layout.TAIL)
        caught_up = self._read_journal(ended)
        for action in waiting:
            if caught_up:
                action()
            else:
                self._workers.after_journal(action)
        self._facts.tend(urgent=caught_up and (ended or bool(self.terminated)))
        self._inputs.tend(urgent=ended or bool(self.terminated), is_end=ended and caught_up)
        self._watcher.tend()
        self._workers.start_threads()
        self._notes.tend()
        if not self._watcher.sweeping:
            self._files.outputs.spill(self._journal.folder)
        return caught_up

    def _read_journal(self, ended: bool) -> bool:
        journal = self._journal
        hurried = self._inputs.hurried = self._workers.full and journal.unread(self._tail) > layout.MAX_BACKLOG // 2
        for _ in range(4):
            if not self._watcher.full and (hurried or not self._workers.full):
                for event in journal.read(self._tail, patient=not ended):
                    self._handle(event)
        for event in journal.read_late():
            self._handle(event)
        journal.reclaim()
        lost = journal.get(layout.LOST)
        if lost & layout.LOST_SPACE:
            self._sender.gap("JournalFull", "some file accesses were not noted: the journal or its disk was full")
        if lost & layout.LOST_NAME:
            self._sender.gap("PathUnknown", "some files could not be named: their paths are too long, or /proc is gone")
        return not journal.unread(self._tail)

    def _handle(self, event: Event) -> None:
        if event.scope == UNRECORDED_SCOPE and event.kind != layout.NOTE and event.kind not in layout.SOCKET_KINDS:
            return
        if event.scope:
            event = self._notes.rescope(event)
        if not self._facts.takes(event):
            self._handlers[event.kind](event)
        if b"/botocore/data/s3/" in event.name and event.kind == layout.READ and self._config.hooks:
            self._notes.package_file_read(event.name)

    def _give_up(self) -> None:
        self._workers.abandon()
        self._inputs.give_up()
        while self._journal.unread(self._tail):
            if self._watcher.full:
                self._sender.gap("HashTimeout", f"some files are not listed, as {self._sender.why_late}")
                break
            for event in self._journal.read(self._tail, patient=False):
                self._handle(event)
            self._journal.set(layout.HEARTBEAT, time.time_ns())
        if not self._swept:
            self._watcher.sweep(self._files.outputs)
        self._watcher.give_up()

    def _send_in_time(self) -> None:
        """A busy task sends less and less often, so that a trickle of files does not take a line each."""
        sender, now = self._sender, time.monotonic()
        pace = min(FIRST_PACE + self._flushes / 2, SLOWEST_PACE)
        is_behind = self._journal.unread(self._tail if self._ended else self._journal.get(layout.TAIL)) > 0
        is_busy = self._is_busy() or is_behind
        self._active_at = now if is_busy else max(self._active_at, sender.active_at)
        if self._idle and not sender.waiting_since and (self._files.busy or (is_behind and self._quota.debt())):
            sender.waiting_since = now  # Idle must not stay the last word.
        is_settled = not is_busy and self._settle(now - self._active_at, pace)
        is_overdue = sender.waiting_since and now - sender.waiting_since > (1 if self._idle else pace)
        if self.terminated and not self._said_all and (not is_busy or now - self.terminated > FIRST_WORDS):
            self._said_all = True
            self._send(is_idle=not is_busy, is_urgent=True)
        elif is_settled or is_overdue:
            self._send(is_idle=is_settled, is_urgent=False)

    def _settle(self, quiet_for: float, pace: float) -> bool:
        """Returns whether it is time to say Idle."""
        if self._ended or quiet_for <= (0.1 if self.terminated else min(pace / 2, LONGEST_SETTLING)):
            return False
        self._sender.listing.settle(self._workers)
        has_news = not self._idle or bool(self._sender.waiting_since)
        return has_news and not self._sender.listing.busy

    def _send(self, is_idle: bool, is_urgent: bool) -> None:
        """The pod may be killed before the hashes of large files are known, and so they are listed without."""
        self._inputs.list_pending(small_too=is_urgent)
        self._watcher.list_owed(small_too=is_urgent)
        self._facts.flush(final=False)
        self._notes.flush()
        self._idle = is_idle
        self._sender.flush({"t": "idle", "at": self._read_at} if is_idle else None)
        self._flushes += 1
