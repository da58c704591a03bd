"""One run without its files, which are asked for a folder at a time."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace

from kubectl_lineage.answers.browse.launches import main_task, plain_options
from kubectl_lineage.answers.browse.table import trouble_of
from kubectl_lineage.answers.compare.variables import incidental_variables
from kubectl_lineage.answers.details import RunDetails
from kubectl_lineage.model import Task
from kubectl_lineage.model.summaries import Totals
from kubectl_lineage.views import facts, labels, text
from kubectl_lineage.views.browse.table import brief_run, reasons
from kubectl_lineage.views.labels import task_name
from kubectl_lineage.views.record import Data, run_data

_ADDED_LABEL = re.compile(r"(batch\.kubernetes\.io/)?(controller-uid|job-name)|kubectl-lineage/run")


def run_page_data(details: RunDetails, chosen: str | None) -> Data:
    run, summary = details.record, details.summary
    task = next((task for task in run.tasks if task.id == chosen), None) or main_task(run.tasks)
    names = {task.id: task_name(task) for task in run.tasks}
    return {
        **run_data(replace(details, record=replace(run, tasks=[]))),
        **brief_run(summary),
        "reasons": reasons(trouble_of(run), with_gaps=False),
        "gaps": [{"reason": it.reason, "message": it.message, "task": names.get(it.task or "")} for it in run.gaps],
        "duration": text.seconds_between(run.started, run.finished),
        "submitted": shlex.join(run.origin.command),
        "inputs": {"files": summary.inputs, "size": summary.input_bytes, "unsized": summary.unsized_inputs},
        "outputs": {"files": summary.outputs, "size": summary.output_bytes, "unsized": summary.unsized_outputs},
        "hasSuperseded": bool(details.overview.superseded),
        "images": labels.image_labels(run.tasks),
        "checkouts": list(map(facts.checkout_label, facts.own_checkouts(run))),
        "metrics": [(name, run.metrics[name]) for name in facts.leading_metrics(run.metrics, None)],
        "trialsDiffer": facts.trials_differ(run),
        "labels": {name: value for name, value in run.labels.items() if not _ADDED_LABEL.fullmatch(name)},
        "taskMetrics": facts.leading_metrics({name for it in run.tasks for name in it.metrics} - run.metrics.keys(), 3),
        "tasks": [_task_row(task, details.overview.tasks[task.id]) for task in run.tasks],
        "task": task and _task_facts(task, incidental_variables(run, task)),
    }


def _task_row(task: Task, totals: Totals) -> Data:
    return {
        "id": task.id,
        "name": task_name(task),
        "role": task.role,
        "rank": task.rank,
        "exitCode": task.exit_code,
        "node": task.node,
        "duration": text.seconds_between(task.started, task.finished),
        "inputs": totals.inputs,
        "outputs": totals.outputs,
        "rayTasks": totals.ray_tasks or None,
        "metrics": task.metrics,
    }


def _task_facts(task: Task, incidental: set[str]) -> Data:
    variables = sorted(task.environment.items())
    return facts.facts_data(task) | {
        "id": task.id,
        "name": task_name(task),
        "command": shlex.join(task.command),
        "programs": list(map(shlex.join, task.programs)),
        "arguments": list(plain_options(task.command).items()),
        "workingDirectory": task.working_directory,
        "image": labels.full_image(task),
        "hardware": task.hardware and facts.hardware_label(task.hardware),
        "node": task.node,
        "started": text.timestamp(task.started),
        "variables": [it for it in variables if it[0] not in incidental],
        "incidental": [it for it in variables if it[0] in incidental],
        "mounts": [(mount.path, mount.uri) for mount in task.mounts],
    }
