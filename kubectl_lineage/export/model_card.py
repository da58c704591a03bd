"""A target's provenance as a model card: Markdown, under the front matter that the Hugging Face Hub reads.

All that a user or a pod wrote stands in code spans, where Markdown and HTML mean nothing. There are no tables, since
a bar ends a cell even there.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_lineage.answers.provenance import Provenance, Stage
from kubectl_lineage.export import materials
from kubectl_lineage.export.materials import Material
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.facts import leading_metrics, packages_label
from kubectl_lineage.views.tags import source_label

_MOST_ENTRIES = 8  # Of one role, in one run.
_MOST_PACKAGES = 12  # The bill of materials has all.
_HUB_NAME = re.compile(r"[\w.-]+(?:/[\w.-]+)?", re.ASCII)


def model_card(provenance: Provenance) -> Iterator[str]:
    roles, maker = provenance.lineage.roles, provenance.maker
    used = {stage.run.id: materials.materials(stage, roles, _MOST_ENTRIES) for stage in provenance.stages}
    raw = list({it.line: it for each in used.values() for it in each if not it.maker}.values())
    datasets = (it for each in used.values() for it in each if it.line.uri.startswith("hf://datasets/"))
    tags = materials.target_tags(provenance)
    yield "---"
    if len(licences := materials.target_licences(provenance)) == 1:
        yield f"license: {json.dumps(text.printable(licences[0]), ensure_ascii=False)}"
    yield from _field("base_model", _hub_names(_weights_behind(provenance, used)))
    yield from _field("datasets", _hub_names(datasets))
    yield from _field("tags", ["kubectl-lineage"])
    yield from ["---", "", f"# {_code(provenance.name)}"]
    yield from _section("## Files", map(_material, materials.folded(provenance.files, roles, 2 * _MOST_ENTRIES)))
    yield from _section("## Tags", map(_tag, tags))
    metrics = materials.target_metrics(provenance)
    yield from _section("## Metrics", (f"{_code(name)}: {metrics[name]:g}" for name in leading_metrics(metrics, None)))
    yield from ["", "## Provenance", "", f"Made by run {_code(maker.id)}, as recorded by kubectl lineage."]
    yield f"Its history has {text.count(len(provenance.stages), 'run')}."
    yield "The record has no known gap." if provenance.is_complete else "**The record is incomplete.**"
    yield from _section("### Gaps and omissions", map(_code, materials.limitations(provenance)))
    for title, role in (("### Models it started from", "model"), ("### Raw data", "data")):
        yield from _section(title, (_material(it) for it in raw if it.role == role))
    for number, stage in enumerate(provenance.stages, 1):
        yield from _section(f"### Step {number}: {_code(stage.summary.reference)}", _facts(stage, used[stage.run.id]))


def _weights_behind(provenance: Provenance, used: Mapping[str, Sequence[Material]]) -> Iterator[Material]:
    """Those that its own descend from. A model that only labelled or tokenized the data is no base model."""
    roles, runs = provenance.lineage.roles, [provenance.maker.id]
    for run in runs:
        for material in used.get(run, ()):
            if material.role == "model" and any(roles.of(file) == "model" for file in material.files):
                yield material
                if material.maker and material.maker not in runs and not material.hub:
                    runs.append(material.maker)


def _hub_names(found: Iterable[Material]) -> list[str]:
    return list(dict.fromkeys(it.hub[0] for it in found if it.hub and _HUB_NAME.fullmatch(it.hub[0])))


def _field(name: str, values: Sequence[str]) -> list[str]:
    return [f"{name}:", *(f"- {json.dumps(value)}" for value in values)] if values else []


def _facts(stage: Stage, used: Sequence[Material]) -> Iterator[str]:
    run = stage.run
    started = f", started {text.timestamp(run.started)}" if run.started else ""
    yield f"Run {_code(run.id)}: {labels.run_state(stage.summary)}{started}"
    if command := labels.command_label(run.tasks):
        yield f"Command: {_code(command)}"
    for source in materials.sources(run):
        remote = f" of {_code(source.url)}" if source.url else ""
        yield f"Commit: {_code(source.commit)}{remote}{', with uncommitted changes' if source.is_dirty else ''}"
    for image, digest in materials.images(run):
        yield f"Image: {_code(image)}, {_code(digest) if digest else 'no digest'}"
    for gpus in dict.fromkeys(task.hardware.gpu_model for task in run.tasks if task.hardware and task.hardware.gpus):
        yield f"GPU: {_code(str(gpus))}"
    yield from (f"Read {material.role}: {_material(material)}" for material in used)
    if packages := run.packages():
        yield f"Packages: {_code(packages_label(packages, _MOST_PACKAGES))}"


def _material(material: Material) -> str:
    line = material.line
    facts = [_code(line.uri)]
    if line.is_folder:
        facts.append(text.count(line.files, "file"))
    facts.append(labels.line_size(line))
    if line.sha256 or line.etag:
        facts.append(_code(f"sha256:{line.sha256}" if line.sha256 else f"ETag {line.etag}"))
    elif line.rolled_up:
        facts.append("not listed one by one")
    elif line.unhashed:
        facts.append(f"{line.unhashed:,} without a hash")
    if material.maker:
        facts.append(f"made by run {_code(material.maker)}")
    return ", ".join(facts)


def _tag(held: HeldTag) -> str:
    """An own tag is on the model, under whatever name its giver knew that by."""
    tag = _code(str(held.tag))
    return f"{tag}, inherited from {_code(source_label(held.tag.on))}" if held.is_inherited else tag


def _section(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return ["", title, "", *lines] if lines else []


def _code(words: str) -> str:
    words = text.printable(words) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"
