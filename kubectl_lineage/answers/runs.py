"""Which stored runs a name or a filter means."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import find_kind, kind_named
from kubectl_lineage.model import LOCAL_KIND, UNKNOWN_KIND, Cluster, Gap, Status, Workload
from kubectl_lineage.model.summaries import RunGap, RunSummary
from kubectl_lineage.settings import parse_duration
from kubectl_lineage.store import Store

_MOST_CANDIDATES = 10


@dataclass(frozen=True)
class Scope:
    """Where to look, as kubectl's flags say."""

    namespace: str | None = None
    cluster: Cluster | None = None
    # Decides between namesakes on several clusters. It is slow, so it is called only then.
    current_cluster: Callable[[], Cluster | None] = lambda: None

    def __str__(self) -> str:
        namespace = f" in namespace {self.namespace}" if self.namespace else ""
        return f"{namespace} on {self.cluster}" if self.cluster else namespace


ANYWHERE = Scope()


@dataclass(frozen=True)
class RunFilter:
    kind: str | None = None
    status: str | None = None
    selector: str | None = None
    since: str | None = None
    older_than: str | None = None


def cluster_test(store: Store, cluster: Cluster) -> Callable[[Cluster | None], bool]:
    """A kubeconfig tells only the address. Runs that were recorded there tell which other addresses it has had."""
    ids = {cluster.id} if cluster.id else store.catalog.cluster_ids(cluster.address)
    candidates = [Cluster(cluster.address, each) for each in ids] or [cluster]
    return lambda other: other is not None and any(map(other.matches, candidates))


def is_kind(word: str, workload: Workload) -> bool:
    """By any of kubectl's spellings. Two groups may each have a kind of this name."""
    if kind := kind_named(word):
        return kind is find_kind(workload.api_version, workload.kind)
    return word.lower() in (workload.kind.lower(), f"{workload.kind.lower()}s")


def match_runs(store: Store, reference: str, scope: Scope = ANYWHERE) -> list[RunSummary]:
    """The runs that an ID prefix, a `kind/name`, a name, a label or a tracker's ID means; of a workload, the latest."""
    kind, name = reference.split("/", 1) if "/" in reference else ("", reference)
    by_id = _within(store, _with_id(store, reference), Scope(cluster=scope.cluster))
    namesakes = [run for run in store.catalog.named(name) if not kind or is_kind(kind, run.workload)]
    if not namesakes and kind in ("", "run", "mlflow", "wandb"):
        namesakes = store.catalog.with_label(name) or store.catalog.tracked_as(name)
    latest: list[RunSummary] = []
    for run in _on_current_cluster(store, list(_within(store, namesakes, scope)), scope):
        if not any(_is_same_workload(run, other) for other in latest):
            latest.append(run)
    return list({run.id: run for run in (*by_id, *latest)}.values())


def find_run(store: Store, reference: str | None, scope: Scope = ANYWHERE) -> RunSummary:
    """Without a reference, the latest."""
    if reference is None:
        if latest := next(_within(store, store.catalog.all(), scope), None):
            return latest
        # The store follows the git root, so this may not be the one that was meant.
        hint = 'Record one with "kubectl lineage apply -f FILE", or fetch some with "kubectl lineage attach --all".'
        raise LineageError(f"no runs are recorded{scope} in {store.folder}", hint)
    found = match_runs(store, reference, scope) or _latest_with_pod(store, reference, scope)
    if len(found) > 1:
        raise ambiguous(reference, list(map(candidate_line, found)), "Name one by its ID.")
    if not found:
        refuse_run_elsewhere(store, reference, scope)
        raise _not_found(store, reference, scope)
    return found[0]


def refuse_run_elsewhere(store: Store, reference: str, scope: Scope) -> None:
    """For a reference that matches nothing in the scope, since it may be the ID of another cluster's run."""
    if scope.cluster and (runs := _with_id(store, reference)):
        places = ", ".join(sorted({str(run.cluster) for run in runs}))
        raise LineageError(
            f'run "{reference}" is not on {scope.cluster}; it ran on {places}', "Choose that cluster with --context."
        )


def select_runs(store: Store, scope: Scope, wanted: RunFilter) -> list[RunSummary]:
    """Newest first."""
    status = wanted.status and wanted.status.title()
    if status is not None and status not in get_args(Status):
        raise LineageError(f'unknown status "{wanted.status}"', f"Use one of {', '.join(get_args(Status))}.")
    if wanted.kind is not None and not (kind_named(wanted.kind) or _is_own_kind(wanted.kind)):
        raise LineageError(f'unknown kind "{wanted.kind}"', "Name it as kubectl does, such as job, or use local.")
    earliest, latest = moment_ago(wanted.since, "--since"), moment_ago(wanted.older_than, "--older-than")
    runs = [
        run
        for run in _within(store, store.catalog.all(), scope)
        if (run.cluster or not scope.cluster)
        and status in (None, run.status)
        and (wanted.kind is None or is_kind(wanted.kind, run.workload))
        and (earliest is None or run.moment >= earliest)
        and (latest is None or run.moment < latest)
    ]
    if wanted.selector is None:
        return runs
    from kubectl_lineage.manifest.selectors import matches

    matches(wanted.selector, {})  # A mistake in it is reported even if there are no runs.
    return [run for run in runs if matches(wanted.selector, run.labels)]


def gaps_of(store: Store, runs: Iterable[RunSummary]) -> Iterator[RunGap]:
    for run in runs:
        if run.gaps:
            yield from (RunGap(run, gap) for gap in store.gaps(run.id))
        elif not run.complete:
            yield RunGap(run, Gap("Unfinished", f"its status is {run.status}, so its record may still grow"))


def candidate_line(run: RunSummary) -> str:
    return f"run/{run.id}   {run.reference}{Scope(run.workload.namespace, run.cluster)}"


def ambiguous(word: str, candidates: list[str], hint: str) -> LineageError:
    lines = list(map(one_line, candidates[:_MOST_CANDIDATES]))
    if more := len(candidates) - len(lines):
        lines.append(f"and {more:,} more")
    return LineageError("\n  ".join([f'"{word}" is ambiguous; it matches:', *lines]), hint)


def one_line(name: str) -> str:
    """A name must not pose as a further line of a message."""
    return "\\n".join(name.splitlines())


def _with_id(store: Store, reference: str) -> list[RunSummary]:
    kind, _, prefix = reference.rpartition("/")
    return store.catalog.with_id_prefix(prefix.lower()) if prefix and kind in ("", "run", "runs") else []


def _within(store: Store, runs: Iterable[RunSummary], scope: Scope) -> Iterator[RunSummary]:
    """A run on no cluster passes for any, since shell aliases add --context to every command."""
    is_on_cluster = cluster_test(store, scope.cluster) if scope.cluster else None
    for run in runs:
        is_elsewhere = is_on_cluster and run.cluster and not is_on_cluster(run.cluster)
        if scope.namespace in (None, run.workload.namespace) and not is_elsewhere:
            yield run


def _on_current_cluster(store: Store, runs: list[RunSummary], scope: Scope) -> list[RunSummary]:
    if len({run.cluster for run in runs if run.cluster}) < 2:
        return runs
    if not (current := scope.cluster or scope.current_cluster()):
        return runs
    is_current = cluster_test(store, current)
    # A cluster that is made anew may get the same address, so only the latest of its runs is meant.
    here = {(run.reference, run.workload.namespace): run for run in reversed(runs) if is_current(run.cluster)}
    return list(here.values()) or runs


def _is_same_workload(one: RunSummary, other: RunSummary) -> bool:
    is_apart = one.cluster and other.cluster and not one.cluster.matches(other.cluster)
    return (one.reference, one.workload.namespace) == (other.reference, other.workload.namespace) and not is_apart


def _is_own_kind(word: str) -> bool:
    return word.lower().removesuffix("s") in (LOCAL_KIND.lower(), UNKNOWN_KIND.lower())


def _latest_with_pod(store: Store, reference: str, scope: Scope) -> list[RunSummary]:
    word, _, name = reference.rpartition("/")
    kind = kind_named(word or "pod")
    if not (name and kind and kind.is_pod):
        return []
    return list(_within(store, store.catalog.with_pod(name), scope))[:1]


def _not_found(store: Store, reference: str, scope: Scope) -> LineageError:
    from difflib import get_close_matches

    names = {run.reference for run in store.catalog.all()} - {reference}
    hint = "".join(f"Did you mean {name}? " for name in get_close_matches(reference, names, 1, cutoff=0.85))
    hint += 'List the runs with "kubectl lineage runs"'
    if "/" in reference.removeprefix("run/"):
        hint += f', or fetch it with "kubectl lineage attach {reference}"'
    return LineageError(f'run "{reference}" not found{scope}', f"{hint}.")


def moment_ago(age: str | None, flag: str) -> float | None:
    if age is None:
        return None
    try:
        # A bare number would mean seconds, and `--older-than 30` would then delete everything.
        if age[-1:].isdigit() and age != "0":
            raise ValueError(f"give a unit, as in {age}d or {age}h")
        return time.time_ns() - parse_duration(age) * 1e9
    except ValueError as error:
        raise LineageError(f"invalid value {age!r} for {flag}: {error}") from None
