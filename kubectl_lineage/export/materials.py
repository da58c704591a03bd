"""What went into a run, in the few entries that a document has room for."""

from __future__ import annotations

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote

from kubectl_lineage.answers.graph.edges import evidence
from kubectl_lineage.answers.provenance import Provenance, Stage
from kubectl_lineage.model import FileUse, Package, Run
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.model.folding import Line, rollup_line
from kubectl_lineage.model.roles import Role, Roles, is_hub_model
from kubectl_lineage.model.runs import final_metrics
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views import labels
from kubectl_lineage.views.doubts import doubt_lines
from kubectl_lineage.views.text import printable

Json = dict[str, Any]
_ON_HUB = re.compile(r"hf://(?:datasets/|spaces/)?([^@]+)@([^/]+)/")


class Material(NamedTuple):
    """A file, a folder of files, or a revision of a repository on the Hugging Face Hub."""

    line: Line
    role: Role
    maker: str | None  # The run that made it.
    files: Sequence[FileUse]  # None are known of a folder that the pod rolled up.

    @property
    def hub(self) -> tuple[str, str] | None:
        """Its repository and revision."""
        match = _ON_HUB.match(self.line.uri)
        return (match[1], match[2]) if match else None

    def folder_digest(self) -> str | None:
        """The SHA-256 of what `sha256sum` prints for its files, in the order of their names: in-toto's dirHash."""
        if not self.line.is_folder or self.line.unhashed or not self.files:
            return None
        listed = sorted((to_blob(file.uri.removeprefix(self.line.uri)), str(file.sha256)) for file in self.files)
        return sha256(b"".join(b"%s  %s\n" % (digest.encode(), name) for name, digest in listed)).hexdigest()


class Source(NamedTuple):
    """A git commit."""

    commit: str
    url: str | None
    is_dirty: bool | None  # Unknown of a checkout in a pod.
    path: str | None = None  # Of such a checkout.


def materials(stage: Stage, roles: Roles, most: int) -> list[Material]:
    """Files of one role and maker are folded into about `most` entries."""
    found = [it for maker, files in stage.inputs.items() for it in folded(files, roles, most, maker)]
    for rollup in stage.run.rollups():
        line = rollup_line(rollup)._replace(unhashed=rollup.files)
        found.append(Material(line, "data", None, ()))
    return found


def folded(files: Iterable[FileUse], roles: Roles, most: int, maker: str | None = None) -> Iterator[Material]:
    groups: dict[tuple[Role, str], list[FileUse]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.uri):
        if revision := _ON_HUB.match(file.uri):
            groups["model" if is_hub_model(file.uri) else "data", revision[0]].append(file)
        else:
            groups[roles.of(file), ""].append(file)
    for (role, _), group in groups.items():
        uris = [file.uri for file in group]
        for line in labels.folded(group, most):
            if line.is_folder:
                # "0" follows "/", so every name below the folder sorts before it.
                held = group[bisect_left(uris, line.uri) : bisect_left(uris, f"{line.uri[:-1]}0")]
            else:
                namesakes = group[bisect_left(uris, line.uri) : bisect_right(uris, line.uri)]
                held = [file for file in namesakes if file.sha256 == line.sha256]
            yield Material(line, role, maker, held)


def target_metrics(provenance: Provenance) -> dict[str, float]:
    """Of a sweep within one run, those of the trial that made the target."""
    maker = provenance.maker
    if not (made := provenance.lineage.target_uses.get(maker.id)):
        return maker.metrics
    # Trials save the same tokenizer, so it is the weights that tell which is meant.
    writes = [write for part in made.parts for write in part.uses()]
    weights = [write for write in writes if provenance.lineage.roles.of(write.file) == "model"]
    groups = {write.actor.group for write in weights or writes}
    return maker.metrics | final_metrics([task for task in maker.tasks if task.group in groups])


def target_tags(provenance: Provenance) -> list[HeldTag]:
    """Own ones first. A run's target is also the files that it made."""
    lineage = provenance.lineage
    return list(dict.fromkeys([*lineage.tags.of_files(provenance.files), *lineage.target_tags()]))


def own_tags(material: Material, provenance: Provenance) -> list[HeldTag]:
    """Those of any of its files."""
    return provenance.lineage.tags.of_files(material.files or [labels.file_of(material.line)])


def licences(held: Iterable[HeldTag]) -> list[str]:
    """Only a thing's own. What follows from the licence of its data is for people to say."""
    own = (tag for tag, is_inherited in held if not is_inherited and tag.value)
    return list(dict.fromkeys(tag.value for tag in own if tag.matches("licence") or tag.matches("license")))


def target_licences(provenance: Provenance) -> list[str]:
    """Those that all of its weights have. A tokenizer or a base model that lies beside them lends them none."""
    lineage = provenance.lineage
    of_runs = [held for run in lineage.target.runs for held in lineage.tags.of_run(run)]
    records = [*lineage.target.local, *lineage.target.versions]
    each = [
        licences([*lineage.tags.of_files([file, *(it for it in records if evidence(file, it))]), *of_runs])
        for file in provenance.files
        if lineage.tags and lineage.roles.of(file) == "model"
    ]
    return [name for name in licences(target_tags(provenance)) if all(name in names for names in each)]


def sources(run: Run) -> list[Source]:
    origin = run.origin
    submitted = [Source(origin.git_commit, origin.git_url, origin.git_dirty)] if origin.git_commit else []
    others = (it for it in run.checkouts() if it.commit != origin.git_commit)
    return submitted + [Source(it.commit, it.url, None, it.path) for it in others]


def images(run: Run) -> list[tuple[str, str | None]]:
    """Names and digests."""
    return list(dict.fromkeys((task.image, task.image_hash) for task in run.tasks if task.image))


def package_url(package: Package) -> str:
    name = quote(package.name.lower().replace("_", "-"), safe="", errors="surrogateescape")
    version = quote(package.version or "", safe="", errors="surrogateescape")
    url = "pkg:generic/python" if name == "python" else f"pkg:pypi/{name}"  # The interpreter is listed with them.
    return f"{url}@{version}" if version else url


def limitations(provenance: Provenance) -> list[str]:
    """All that a reader must not take the document to cover."""
    unsuccessful = (stage.summary for stage in provenance.stages if stage.summary.status != "Succeeded")
    unwatched = (stage.summary for stage in provenance.stages if not stage.was_network_watched)
    strangers = labels.folded(provenance.strangers, 10)
    return [
        *(f"{run.reference} {run.id} did not succeed: its status is {run.status}" for run in unsuccessful),
        *labels.gap_lines(provenance.lineage.gaps),
        *(f"{run.reference} {run.id} may have read more: its connections were not watched" for run in unwatched),
        *doubt_lines(provenance.lineage, None),
        *(f"{labels.short_uri(it.uri)} is left out, since no recorded run lists it as an output" for it in strangers),
    ]


def json_text(data: Json, indent: int | None = None) -> str:
    """In ASCII. Bytes that were not UTF-8 are spelled out, since strict readers such as cosign refuse their escapes."""
    text = json.dumps(data, indent=indent, ensure_ascii=False)
    text = re.sub("[\ud800-\udfff]", lambda match: json.dumps(printable(match[0]))[1:-1], text)
    return re.sub("[^\0-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)


def encoded(uri: str) -> str:
    return quote(uri, safe="/:@=,+", errors="surrogateescape")


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value or value == 0}
