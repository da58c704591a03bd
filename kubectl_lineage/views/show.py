"""One run, described for a person."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from itertools import islice

from kubectl_lineage.answers.details import RunDetails
from kubectl_lineage.model import SIDES, FileUse, Run
from kubectl_lineage.model.sizes import size, total_size
from kubectl_lineage.views import facts
from kubectl_lineage.views.labels import capped, full_image, indented, section, task_name
from kubectl_lineage.views.summary import completeness, file_section, gap_section, workload_name
from kubectl_lineage.views.tags import tag_label
from kubectl_lineage.views.text import age, count, printable, table, timestamp, took

_MAX_TASKS = 20
_MAX_PROGRAMS = 4
_MAX_LINES = 40
_PAGE = 1000  # Rows that are aligned with each other, so that a long list needs little memory.
_FILE_HEADER = ("URI", "SIZE", "SHA256", "PATH", "NOTES")
_TITLES = {"inputs": "Inputs", "outputs": "Outputs", "superseded": "Superseded outputs"}


def describe(details: RunDetails, wide: bool) -> Iterator[str]:
    """`wide` lists every task and file. Otherwise the record need not have its Ray tasks."""
    run, overview = details.record, details.overview
    yield from table(None, [(f"{name}:", value) for name, value in _facts(run) if value])
    yield from section("Tags:", [printable(tag_label(held)) for held in details.tags.of_run(run.id)])
    if run.tasks and (wide or not run.workload.is_local):
        yield from section("Tasks:", _task_table(details, wide))
    if wide:
        yield from _every_file(details)
    else:
        for side in SIDES:
            if overview.superseded or side != "superseded":
                yield from ["", *file_section(overview, side, _MAX_LINES)]
        unexplained = dict.fromkeys(it for task in run.tasks for it in task.connections or () if not it.is_explained)
        yield from section("Unexplained connections:", facts.connection_table(list(unexplained)[:_MAX_TASKS]))
    if run.gaps:
        yield from ["", *gap_section(run, len(run.gaps) if wide else _MAX_TASKS)]


def _facts(run: Run) -> Iterator[tuple[str, object]]:
    origin = run.origin
    yield "Run", run.id
    yield "Workload", workload_name(run)
    yield "Namespace", run.workload.namespace
    yield "Cluster", run.cluster
    exit_code = run.tasks[0].exit_code if run.workload.is_local and run.tasks else None
    yield "Status", f"{run.status} (exit code {exit_code})" if exit_code else run.status
    yield "Record", completeness(run)
    yield "Started", run.started and f"{timestamp(run.started)} ({age(run.started)} ago)"
    yield "Duration", took(run.started, run.finished)
    yield "Command", shlex.join(origin.command)
    programs = dict.fromkeys(shlex.join(program) for task in run.tasks for program in task.programs)
    for program in capped(list(programs), _MAX_PROGRAMS):
        yield "Ran", program
    yield "User", origin.user
    yield "Git", f"{origin.git_commit} (with uncommitted changes)" if origin.git_dirty else origin.git_commit
    for checkout in facts.own_checkouts(run)[:_MAX_TASKS]:
        yield "Checkout", facts.checkout_label(checkout)
    for image in list(dict.fromkeys(map(full_image, run.tasks)))[:_MAX_TASKS]:
        yield "Image", image
    yield "Packages", facts.packages_label(run.packages())
    for label in list(dict.fromkeys(facts.hardware_label(it.hardware) for it in run.tasks if it.hardware))[:_MAX_TASKS]:
        yield "Hardware", label
    yield "Untraced", ", ".join(sorted({f"{name} (harmless)" for task in run.tasks for name in task.helpers}))
    yield "Metrics", _metrics(run)
    for link in run.links[:_MAX_TASKS]:
        yield "Tracker", f"{link.tracker} {link.url or link.id}"


def _metrics(run: Run) -> str:
    """The table of tasks has only those on which they differ. That trials ran equally long is not worth a line."""
    if not facts.trials_differ(run):
        return facts.metrics_label(run.metrics)
    if results := {name: value for name, value in run.metrics.items() if facts.metric_rank(name) == 0}:
        return f"{facts.metrics_label(results)}; others differ by task, see below"
    return "they differ by task; see below"


def _task_table(details: RunDetails, wide: bool) -> list[str]:
    run, totals = details.record, details.overview.tasks
    containers = [task for task in run.tasks if not task.parent]
    # Where some must be left out, those that failed are the ones to see.
    shown = containers if wide else sorted(containers, key=lambda task: not task.exit_code)[:_MAX_TASKS]
    chosen = {task.id for task in shown}
    listed = [(task, totals[task.id]) for task in containers if task.id in chosen]
    of_trials = facts.leading_metrics({name for task in containers for name in task.metrics} - run.metrics.keys(), 2)
    has_restarts = any(task.attempt for task in containers)
    rows = [
        {
            "POD": task.pod or task.pod_uid,
            "CONTAINER": task.container,
            "ROLE": task.role,
            "RANK": task.rank,
            "ATTEMPT": task.attempt if has_restarts else None,
            "EXIT": task.exit_code,
            "RAY TASKS": own.ray_tasks or None,
            "INPUTS": _total(own.inputs, own.input_bytes, own.unsized_inputs),
            "OUTPUTS": _total(own.outputs, own.output_bytes, own.unsized_outputs),
            "DURATION": took(task.started, task.finished),
            **{name.upper(): facts.number(task.metrics.get(name)) for name in of_trials},
            "NODE": task.node if wide else None,
            "COMMAND": shlex.join(task.command) if wide else None,
        }
        for task, own in listed
    ]
    header = [name for name in rows[0] if name == "EXIT" or any(row[name] not in (None, "") for row in rows)]
    lines = table(header, ([row[name] for name in header] for row in rows))
    if hidden := len(containers) - len(rows):
        lines.append(f"and {count(hidden, 'more task')}; -o wide lists all")
    return lines


def _total(files: int, byte_count: int, unsized: int) -> str:
    return f"{files:,} ({total_size(byte_count, unsized)})" if files else "0"


def _every_file(details: RunDetails) -> Iterator[str]:
    for task in details.record.tasks:
        name = task_name(task)
        if task.parent:
            name += f", Ray task {task.name or task.id.rpartition(':')[2]}"
        name = printable(name)
        for side in SIDES:
            rows = map(_file_row, details.files(task, side))
            if page := list(islice(rows, _PAGE)):
                yield from section(f"{_TITLES[side]} of {name}:", table(_FILE_HEADER, page))
            while page := list(islice(rows, _PAGE)):
                yield from indented(table(_FILE_HEADER, page)[1:])
        packages = [printable(facts.package_label(package)) for package in task.packages or ()]
        metrics = table(None, ((metric, facts.number(value)) for metric, value in task.metrics.items()))
        yield from section(f"Connections of {name}:", facts.connection_table(task.connections or ()))
        yield from section(f"Packages of {name}:", packages)
        yield from section(f"Metrics of {name}:", metrics)
        for part, rollups in (("inputs", task.rollups), ("outputs", task.output_rollups)):
            if rolled := [(it.uri, f"{it.files:,}", size(it.size), it.tree_digest) for it in rollups]:
                yield from section(
                    f"Rolled-up {part} of {name}:", table(["URI", "FILES", "SIZE", "TREE DIGEST"], rolled)
                )


def _file_row(use: FileUse) -> tuple[object, ...]:
    ranges = use.byte_ranges or []
    notes = (
        use.ambiguous_writer and "another task wrote it at the same time",
        use.fetched and "it may have come from the network",
        use.reused and "the hash is an earlier run's",
        use.etag and f"ETag {use.etag}",
        use.version_id and f"version {use.version_id}",
        ranges and f"read {size(sum(last - first + 1 for first, last in ranges))} in {count(len(ranges), 'range')}",
        use.path and use.unhashed and f"no hash: {use.unhashed}",
    )
    return use.uri, size(use.size), use.sha256, use.path, "; ".join(str(note) for note in notes if note)
