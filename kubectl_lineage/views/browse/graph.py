"""The graph for the page: whole for the offline one, or as far as it has been opened."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kubectl_lineage.answers.browse.files import version_key
from kubectl_lineage.answers.browse.launches import main_task, plain_options
from kubectl_lineage.answers.browse.table import trouble_of
from kubectl_lineage.answers.compare.variables import incidental_variables
from kubectl_lineage.answers.graph.drawing import Drawing, DrawnRun, fair_share
from kubectl_lineage.answers.graph.steps import Opened, Step
from kubectl_lineage.model import FileUse, Origin, Run
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views import facts, labels, text
from kubectl_lineage.views.boxes import Box
from kubectl_lineage.views.browse.table import brief_run, reasons
from kubectl_lineage.views.graph import Edge, build_graph
from kubectl_lineage.views.record import Data
from kubectl_lineage.views.tags import source_label

_NAMES_OFFLINE, _NAMES_LIVE = 20_000, 2000  # Files that are listed, over all boxes.
_FEWEST_NAMES = 8  # Of any box.
_MOST_TASKS, _LONGEST_COMMAND, _LONGEST_SETTING = 256, 4000, 40


def graph_data(drawing: Drawing, title: str, names: int = _NAMES_OFFLINE) -> Data:
    graph = build_graph(drawing, None)
    most = max(fair_share([len(box.files) for box in graph.nodes], names), _FEWEST_NAMES)
    settings = _telling_settings(drawing.runs)
    nodes = {box.id: _run_node(box, box.run, settings) if box.run else _file_node(box, most) for box in graph.nodes}
    return {
        "title": title,
        "nodes": list(nodes.values()),
        "edges": [_edge(edge, nodes, most) for edge in graph.edges],
        "warnings": graph.warnings,
    }


def opened_data(opened: Opened) -> Data:
    """A node's `steps` say how many more runs each would add, or nothing where that is not yet known."""
    data = graph_data(opened.drawing, "", _NAMES_LIVE)
    start = next((node for node in data["nodes"] if node["target"] and node["kind"] != "run"), None)
    for node in data["nodes"]:
        is_run = node["kind"] == "run"
        run, node["steps"] = node["id"] if is_run else "", []
        for down, side in ((False, "inputs"), (True, "outputs")):
            hidden = opened.hidden.get(Step(down, run))
            is_untaken = hidden is None and is_run and node[side]
            if is_untaken or (hidden and (is_run or node is start)):
                node["steps"].append({"down": down, "from": run, "runs": hidden})
    data["putOff"] = [{"down": step.down, "from": step.run} for step in opened.put_off]
    return data


def _tags(held: Iterable[HeldTag]) -> list[Data]:
    """A page is sent to others, so as in a model card, who put a tag there and why are left out."""
    return [
        {"key": tag.key, "value": tag.value, "inherited": is_inherited, "source": source_label(tag.on)}
        for tag, is_inherited in held
    ]


def _run_node(box: Box, run: DrawnRun, settings: dict[str, list[str]]) -> Data:
    summary, record = run.summary, run.record
    task = main_task(record.tasks)
    command = shlex.join(task.command) if task else ""
    return brief_run(summary) | {
        "kind": "run",
        "target": box.target,
        "tags": _tags(box.tags),
        "settings": settings[summary.id],
        "reasons": reasons(trouble_of(record), with_gaps=False),
        "gapMessages": labels.capped([gap.message for gap in record.gaps], 10),
        "namespace": summary.workload.namespace,
        "duration": text.seconds_between(summary.started, summary.finished),
        "command": command[:_LONGEST_COMMAND],
        "commandCut": max(len(command) - _LONGEST_COMMAND, 0),
        "images": labels.image_labels(record.tasks),
        "commit": labels.commit_label(record.origin),
        "metrics": facts.metrics_label(record.metrics),
        "inputs": summary.inputs,
        "outputs": summary.outputs,
        "taskCount": len(record.tasks),
        "tasks": [
            {"name": labels.task_label(task), "rank": task.rank, "exitCode": task.exit_code}
            for task in record.tasks[:_MOST_TASKS]
        ],
    }


def _file_node(box: Box, most: int) -> Data:
    return {
        "id": box.id,
        "kind": box.kind,
        "role": box.role,
        "target": box.target,
        "tags": _tags(box.tags),
        "uri": box.uri,
        "label": box.label,
        "detail": box.detail,
        "count": len(box.files) + box.unlisted,
        "rolledUp": box.is_rolled_up,
        "files": [_file(file, box.file_tags.get(place, ())) for place, file in enumerate(box.files[:most])],
    }


def _file(file: FileUse, tags: Iterable[HeldTag]) -> Data:
    is_listed = file.size is not None or file.sha256 or file.etag
    data = {
        "uri": file.uri,
        "path": file.path,
        "version": version_key(file) if is_listed and not file.sha256 and not file.uri.endswith("/") else None,
        "sha256": file.sha256,
        "size": file.size,
        "etag": file.etag,
        "versionId": file.version_id,
        "unhashed": file.unhashed,
        "endpoint": file.endpoint and str(file.endpoint),
        "modified": text.timestamp(file.modified),
        "tags": _tags(tags) or None,
    }
    return {name: value for name, value in data.items() if value is not None}


def _edge(edge: Edge, nodes: dict[str, Data], most: int) -> Data:
    uses = [(task, sorted(place for place in places if place < most)) for task, places in edge.uses.items()]
    ends = {"from": nodes[edge.source]["id"], "to": nodes[edge.sink]["id"]}
    return ends | {"label": edge.label, "inferred": edge.inferred, "uses": uses}


def _telling_settings(runs: Iterable[DrawnRun]) -> dict[str, list[str]]:
    """By run, the settings in which it differs from the other runs of its program."""
    sweeps: dict[object, dict[str, dict[str, str]]] = defaultdict(dict)
    for run in runs:
        program, settings = _launch(run.record)
        sweeps[program][run.summary.id] = settings
    telling = {}
    for sweep in sweeps.values():
        values = Counter(name for name, _ in {pair for own in sweep.values() for pair in own.items()})
        having = Counter(name for own in sweep.values() for name in own)
        varying = {name for name in values if values[name] > 1}
        if not varying:
            varying = {name for name in having if having[name] < len(sweep)}
        for run_id, own in sweep.items():
            pairs = [f"{name}={value}" for name, value in own.items() if name in varying]
            pairs.sort(key=lambda pair: "/" in pair or len(pair) > _LONGEST_SETTING)
            telling[run_id] = list(map(_shortened, pairs[:3]))
    return telling


def _shortened(setting: str) -> str:
    half = _LONGEST_SETTING // 2
    return f"{setting[:half]}…{setting[-half:]}" if len(setting) > _LONGEST_SETTING else setting


def _launch(run: Run) -> tuple[object, dict[str, str]]:
    if not (task := main_task(run.tasks)):
        return None, {}
    program = task.image, *(word for word in task.command[:2] if not word.startswith("-"))
    incidental = incidental_variables(replace(run, origin=Origin()), task)  # Reading each manifest would take long.
    return program, plain_options(task.command) | {
        name: value for name, value in task.environment.items() if name not in incidental
    }
