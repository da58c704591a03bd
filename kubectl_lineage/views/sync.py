"""What `sync` prints."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubectl_lineage.model.events import EventKind
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.exchange import Report
from kubectl_lineage.views.text import count, dry_run_mark, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_MOST_PROBLEMS = 10


def outcome_line(subscription: Subscription, report: Report, dry_run: bool) -> str:
    done = ["created"] if report.is_new else []
    done += _amounts("fetched", len(report.fetched), report.fetched_events)
    done += _amounts("sent", len(report.sent), report.sent_events)
    if report.erased:
        done.append(f"erased {count(len(report.erased), 'run')} here")
    if report.skipped:
        done.append(f"skipped {len(report.skipped):,}")
    if report.refused:
        done.append("could not send everything")
    return printable(f"{subscription}: {', '.join(done) or 'up to date'}{dry_run_mark(dry_run)}")


def problems(subscription: Subscription, report: Report) -> Iterator[str]:
    yield from (f"{each}, and was skipped" for each in report.skipped[:_MOST_PROBLEMS])
    if report.skipped[_MOST_PROBLEMS:]:
        yield f"and so were {len(report.skipped) - _MOST_PROBLEMS:,} more"
    yield from (f"{subscription} does not take everything: {reason}" for reason in dict.fromkeys(report.refused))


def from_now_on(subscription: Subscription) -> str:
    habits = []
    if subscription.sends:
        habits.append("finished runs are sent there")
    if subscription.fetches:
        habits.append("commands such as trace first fetch what is new")
    limits = f" in namespace {subscription.namespace}" if subscription.namespace is not None else ""
    limits += f" younger than {subscription.since}" if subscription.since else ""
    ending = '"sync --forget" ends that.'
    if limits:
        ending = f"That is only for runs{limits}. {ending}"
    return f"From now on, {', and '.join(habits)}.\n{ending}"


def kept_flags(subscription: Subscription) -> str | None:
    flags = {
        "--pull": not subscription.sends,
        "--push": not subscription.fetches,
        f"-n {subscription.namespace}": subscription.namespace is not None,
        f"--since {subscription.since}": subscription.since is not None,
        "--with-local": subscription.with_local,
        "--with-snapshots": subscription.with_snapshots,
    }
    kept = " ".join(flag for flag, is_set in flags.items() if is_set)
    return f'That was with {kept}, as before. For no flags, run "sync {subscription.address}".' if kept else None


def _amounts(verb: str, runs: int, events: Counter[EventKind]) -> list[str]:
    numbers = {"run": runs, "tag": events["tag"], "remap": events["remap"], "erasure": events["erase"]}
    amounts = [count(number, noun) for noun, number in numbers.items() if number]
    return [f"{verb} {' and '.join(amounts)}"] if amounts else []


class ProgressBar:
    """Shown on a terminal, once there is more than one entry to wait for."""

    def __init__(self) -> None:
        self._bar: tuple[Progress, TaskID] | None = None

    def update(self, activity: str, done: int, total: int) -> None:
        if not self._bar and done < total and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

            columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
            progress = Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar = progress, progress.add_task(activity, total=total)
            progress.start()
        if self._bar:
            self._bar[0].update(self._bar[1], description=activity, completed=done, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar[0].stop()
        self._bar = None
