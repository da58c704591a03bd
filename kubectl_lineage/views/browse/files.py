"""Folders, files that were found, and one file's story."""

from __future__ import annotations

from kubectl_lineage.answers.browse.files import MOST_VERSIONS, FileStory, Found, User, version_key
from kubectl_lineage.answers.browse.tree import Entry, FolderPage
from kubectl_lineage.answers.graph.lineage import Lineage
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.folding import Line
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views import labels
from kubectl_lineage.views.browse.table import brief_run
from kubectl_lineage.views.doubts import doubt_lines
from kubectl_lineage.views.lineage_data import lasting_files
from kubectl_lineage.views.record import Data, file_data
from kubectl_lineage.views.tags import tags_data

_MOST_MODELS, _MOST_WARNINGS = 1000, 10


def version_data(file: FileUse, roles: Roles) -> Data:
    return file_data(file, roles) | {"etag": file.etag, "version": version_key(file)}


def folder_data(page: FolderPage, roles: Roles) -> Data:
    entries = [_entry(entry, roles) for entry in page.entries]
    return {"total": page.total, **_totals(page.whole), "entries": entries}


def _totals(line: Line) -> Data:
    return {"files": line.files, "size": line.size, "unsized": line.unsized}


def _entry(entry: Entry, roles: Roles) -> Data:
    uri = entry.line.uri
    totals = {"uri": uri, **_totals(entry.line)}
    if entry.rollup:
        return totals | {"kind": "rollup", "named": entry.rollup.is_named, "treeDigest": entry.rollup.tree_digest}
    if entry.is_folder:
        return totals | {"kind": "folder"}
    return {"kind": "file"} | (version_data(entry.file, roles) if entry.file else {"uri": uri, "rolledUp": True})


def found_data(found: Found, roles: Roles) -> Data:
    if not found.file:
        return {"uri": found.uri, "rolledUp": True}
    return version_data(found.file, roles) | {"versions": found.versions}


def story_data(story: FileStory, roles: Roles) -> Data:
    target = story.target
    is_one = target.by_content or [file.uri for file in target.files] == [target.name]
    file = target.files[0] if is_one else FileUse(target.name, None, None, None)
    return {
        "file": version_data(file, roles) | ({} if target.by_content else {"version": None}),
        "isFolder": not is_one or file.uri.endswith("/"),
        "versions": [version_data(each, roles) for each in story.versions[:MOST_VERSIONS]],
        "versionCount": story.version_count,
        "copies": [version_data(each, roles) for each in story.copies[:MOST_VERSIONS]],
        "copyCount": len(story.copies),
        "tags": tags_data(story.tags),
        "makers": list(map(_user, story.makers)),
        "makerCount": story.maker_count,
        "readers": list(map(_user, story.readers)),
        "readerCount": story.reader_count,
        "warnings": doubt_lines(story.lineage, _MOST_WARNINGS),
    }


def _user(user: User) -> Data:
    return brief_run(user.run) | {"tasks": user.tasks, "uri": user.uri, "isCopy": user.is_copy}


def models_data(lineage: Lineage) -> Data:
    models = list(lasting_files(lineage, ["model"]))
    return {
        "items": [
            version_data(file, lineage.roles) | {"run": brief_run(run.summary), "depth": run.depth}
            for run, file in models[:_MOST_MODELS]
        ],
        "total": len(models),
        "runs": len(lineage.runs),
        "warnings": [*labels.gap_lines(lineage.gaps, _MOST_WARNINGS), *doubt_lines(lineage, _MOST_WARNINGS)],
    }
