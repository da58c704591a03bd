"""Runs all that touches the workload's file systems in threads, since any such call may hang for ever."""

from __future__ import annotations

import _thread
import heapq
import os
import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Tuple

if TYPE_CHECKING:
    from pod_shim.recorder.quota import Quota

# A function, its arguments, and what to call on the main thread with the subject and the result.
Task = Tuple[Callable[..., Any], Tuple[Any, ...], Callable[[Any, Any], None], Any]

MAX_CORES = 8
MAX_THREADS = 12  # Of each kind.
MAX_WAITING = 10_000  # Beyond this, work waits in the journal and takes no memory.
QUICK_STALL, SLOW_STALL = 0.02, 2.0  # Seconds without progress before another thread helps out.
NICENESS = 19


class _Lane:
    def __init__(self) -> None:
        self.tasks: list[tuple[int, int, Task]] = []  # A heap, smallest first.
        self.threads: dict[object, float] = {}  # When each last made progress.


class Workers:
    """Quick tasks share one thread, as more would only fight for the interpreter. Slow ones get a core each."""

    def __init__(self, wake: Callable[[], None], quota: Quota) -> None:
        self.unfinished = 0
        self.background = True  # The workload is running, and comes first.
        self._wake = wake
        self._quota = quota
        self._cores = min(len(os.sched_getaffinity(0)), int(quota.cores + 0.99) or MAX_CORES, MAX_CORES)
        self._quick: deque[Task] = deque()
        self._first, self._second = _Lane(), _Lane()  # The first never waits for a long task of the second.
        self._submitted = 0
        self._results: deque[tuple[Task, Any]] = deque()
        self._quick_threads: dict[object, float] = {}
        self._after_journal: list[Callable[[], None]] = []

    @property
    def full(self) -> bool:
        return self.unfinished >= MAX_WAITING

    @property
    def busy(self) -> bool:
        return bool(self.unfinished or self._after_journal)

    def quick(self, task: Task, first: bool = False) -> None:
        self.unfinished += 1
        if first:
            self._quick.appendleft(task)
        else:
            self._quick.append(task)

    def slow(self, task: Task, size: int, first: bool) -> None:
        """The task's function gets one more argument, to call before each piece of work: it says whether to do it."""
        self.unfinished += 1
        self._submitted += 1
        lane = self._first if first else self._second
        heapq.heappush(lane.tasks, (size, self._submitted, task))

    def after_journal(self, action: Callable[[], None]) -> None:
        """For a result that the workload's latest steps may explain, such as a file that is gone."""
        self._after_journal.append(action)

    def take_waiting_for_journal(self) -> list[Callable[[], None]]:
        actions, self._after_journal = self._after_journal, []
        return actions

    def deliver_results(self) -> None:
        for _ in range(len(self._results)):
            (_, _, done, subject), result = self._results.popleft()
            self.unfinished -= 1
            if isinstance(result, Exception):
                raise result
            done(subject, result)

    def start_threads(self) -> None:
        if self._quick and not self._progressing(self._quick_threads, QUICK_STALL):
            self._start(self._quick_threads, self._work_quickly)
        free = self._cores
        for lane in (self._first, self._second):
            free -= self._progressing(lane.threads, SLOW_STALL)
            for _ in range(min(len(lane.tasks), free)):
                self._start(lane.threads, partial(self._work_slowly, lane))
                free -= 1

    def abandon(self) -> None:
        """Nothing more is started, and no result is delivered."""
        self._quick.clear()
        self._first.tasks.clear()
        self._second.tasks.clear()

    def _progressing(self, threads: dict[object, float], stall: float) -> int:
        return sum(time.monotonic() - progress < stall for progress in list(threads.values()))

    def _start(self, threads: dict[object, float], work: Callable[[object], None]) -> None:
        name = object()
        if len(threads) < MAX_THREADS:
            threads[name] = time.monotonic()
            try:
                _thread.start_new_thread(work, (name,))
            except RuntimeError:  # The container's limit on processes.
                del threads[name]

    def _work_quickly(self, name: object) -> None:
        threads = self._quick_threads
        try:
            while True:
                while not self._may_go_on(threads, name):
                    pass
                task = self._quick.popleft()
                self._run(task, task[1])
                started, threads[name] = threads[name], time.monotonic()
                oldest, *_ = list(threads)  # A copy, since other threads change it.
                is_helping = name is not oldest
                if is_helping and threads[name] - started < 0.0005:
                    break  # The file system is fast again.
        except IndexError:
            pass
        del threads[name]
        self._wake()

    def _work_slowly(self, lane: _Lane, name: object) -> None:
        may_go_on = partial(self._may_go_on, lane.threads, name)
        if background := self.background:
            os.nice(NICENESS)  # On Linux this is the thread's own, and cannot be undone.
        try:
            while background == self.background and self._progressing(lane.threads, SLOW_STALL) <= self._cores:
                task = heapq.heappop(lane.tasks)[2]
                self._run(task, (*task[1], may_go_on))
        except IndexError:
            pass
        del lane.threads[name]
        self._wake()

    def _may_go_on(self, threads: dict[object, float], name: object) -> bool:
        """If not, it has waited a while for the workload's sake. That is no stall."""
        pause = self._quota.pause()
        threads[name] = time.monotonic() + pause
        if pause:
            time.sleep(pause)
        return not pause

    def _run(self, task: Task, arguments: tuple[Any, ...]) -> None:
        try:
            result = task[0](*arguments)
        except Exception as error:
            result = error
        self._results.append((task, result))
