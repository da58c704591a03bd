"""A lineage as `-o json` prints it, and as a flat list of files."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from kubectl_lineage.answers.graph.doubts import Doubt
from kubectl_lineage.answers.graph.edges import Link
from kubectl_lineage.answers.graph.lineage import Lineage, ReachedRun
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.files import distinct, scratch_copies
from kubectl_lineage.model.roles import Role
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.record import Data, file_data, gap_data, gaps_data, summary_data, tagged_files_data
from kubectl_lineage.views.tags import short_labels, tag_label, tags_data

_MOST_BESIDE_A_MODEL = 1000  # A run that wrote more files made a data set.
_PLAINLY_DATA = re.compile(r"(?i)\.(?:[ct]sv|jsonl|parquet|arrow|tfrecords?|jpe?g|png|svg|pdf|html|md|wav|mp[34])$")


def lineage_data(lineage: Lineage, only: Collection[Role]) -> Data:
    target_uses = (use for each in lineage.target_uses.values() for part in each.parts for use in part.uses())
    return {
        "target": lineage.target.name,
        "direction": "down" if lineage.down else "up",
        "complete": lineage.is_complete,
        "sampled": False,  # The walk is exact at any size.
        "deletedMaker": lineage.deleted_maker,
        "excluded": lineage.exclusion.patterns,
        "tags": tags_data(lineage.target_tags()),
        "items": (_item(lineage, run, only) for run in lineage.runs.values()),
        "edges": map(edge_data, lineage.links()),
        "targetUses": (
            {"run": use.actor.run, "task": use.actor.task, **file_data(use.file, lineage.roles)} for use in target_uses
        ),
        "gaps": gaps_data(lineage.gaps),
        "rollups": doubts_data(lineage.doubts),
    }


def doubts_data(doubts: Iterable[Doubt]) -> list[Data]:
    return [{"run": doubt.run.id, "uri": doubt.uri} for doubt in doubts]


def edge_data(link: Link) -> Data:
    write, read, by, is_ambiguous = link
    return {
        "from": write.actor.run,
        "to": read.actor.run,
        "fromTask": write.actor.task,
        "toTask": read.actor.task,
        "uri": read.file.uri,
        "writtenAs": write.file.uri,
        "sha256": read.file.sha256 if read.file.sha256 or by == "time" else write.file.sha256,
        "by": by,
        "ambiguousWriter": is_ambiguous,
    }


def lasting_files(lineage: Lineage, only: Collection[Role]) -> Iterator[tuple[ReachedRun, FileUse]]:
    """Those on the way, less outputs that their own run replaced and pods' scratch copies."""
    for run in lineage.runs.values():
        uses = [use for use in lineage.uses(run) if use.batch.side != "superseded" and use.key not in run.downloads]
        is_scratch = scratch_copies(use.file for use in uses)
        files = _with_roles(lineage, (use.file for use in uses), only)
        yield from ((run, file) for file in files if not is_scratch(file))


def file_table(lineage: Lineage, only: Collection[Role]) -> list[str]:
    header, rows = ["NAME", "VERSION", "WRITTEN BY" if lineage.down else "READ BY", "ID", "TAGS"], []
    for run, file in lasting_files(lineage, only):
        tags = short_labels(lineage.tags.of_file(file, run.summary.id))
        rows.append(
            [labels.short_uri(file.uri), labels.version_label(file), run.summary.reference, run.summary.id, tags]
        )
    if not rows:
        return [f"No {' or '.join(only)} file is {'downstream' if lineage.down else 'upstream'}."]
    if any(tags for *_, tags in rows):
        return text.table(header, rows)
    return text.table(header[:-1], (row[:-1] for row in rows))


def possible_model_lines(lineage: Lineage, only: Collection[Role]) -> list[str]:
    """Models are told by their names, so a recall must say where one with an unusual name may have been passed over."""
    if not lineage.down or "model" not in only or "data" in only:
        return []
    lines = []
    for run in lineage.runs.values():
        is_an_end = run.is_followed and all(flow.read.actor.run == run.summary.id for flow in run.flows)
        uses = lineage.uses(run) if is_an_end and run.files <= _MOST_BESIDE_A_MODEL else ()
        files = [use.file for use in uses if not use.file.is_pod_local]
        data = [file for file in files if lineage.roles.of(file) == "data" and not _PLAINLY_DATA.search(file.uri)]
        if data and not any(lineage.roles.of(file) == "model" for file in files):
            largest = max(data, key=lambda file: file.size or 0)
            lines.append(f"{labels.short_uri(largest.uri)}, written by {run.summary.reference} {run.summary.id}")
    return labels.section("Not named like a model, but may be one (see --role):", labels.capped(lines, 6))


def tag_lines(lineage: Lineage, most: int | None) -> list[str]:
    """Those of the target."""
    return labels.section("Tags:", labels.capped(list(map(tag_label, lineage.target_tags())), most))


def _item(lineage: Lineage, run: ReachedRun, only: Collection[Role]) -> Data:
    item = summary_data(run.summary) | {"depth": run.depth, "copier": run.is_copier}
    item["gaps"] = list(map(gap_data, run.gaps))
    item["tags"] = tags_data(lineage.tags.of_run(run.summary.id))
    if run.record and not lineage.down:
        images = dict.fromkeys((task.image, task.image_digest) for task in run.record.tasks if task.image)
        item["images"] = [{"image": image, "imageDigest": digest} for image, digest in images]
    files = _with_roles(lineage, (use.file for use in lineage.uses(run)), only)
    listed = list(tagged_files_data(files, lineage.roles, lineage.tags, run.summary.id))
    return item | {"outputs" if lineage.down else "inputs": listed}


def _with_roles(lineage: Lineage, files: Iterable[FileUse], only: Collection[Role]) -> list[FileUse]:
    return distinct(file for file in files if not only or lineage.roles.of(file) in only)
