"""The graph as text for Mermaid and for Graphviz."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kubectl_lineage.views.boxes import Box
from kubectl_lineage.views.graph import Graph
from kubectl_lineage.views.tags import short_labels
from kubectl_lineage.views.text import printable

MERMAID_EDGES = 500
_COLOURS = {"run": ("#e8effc", "#2a62d4"), "data": ("#e6f4ef", "#13805f"), "code": ("#f2ecf9", "#8550c4")}
_WARNING = "#9a5b00"


def mermaid(graph: Graph) -> Iterator[str]:
    yield "flowchart LR"
    for node in graph.nodes:
        label = _mermaid_text(*_lines(node))
        shape = f"({label})" if node.kind == "run" else f"[{label}]"
        yield f"  {node.id}{shape}:::{node.kind}"
    for edge in graph.edges:
        label = f"|{_mermaid_text(edge.label)}|" if edge.label else ""
        yield f"  {edge.source} {'-.->' if edge.inferred else '-->'}{label} {edge.sink}"
    if graph.warnings:
        yield f"  warnings[{_mermaid_text(*graph.warnings)}]"
        yield f"  style warnings fill:none,stroke:{_WARNING}"
    for kind, (fill, stroke) in _COLOURS.items():
        yield f"  classDef {kind} fill:{fill},stroke:{stroke},color:#1b2330"


def _mermaid_text(*lines: str) -> str:
    """Labels are read as HTML and Markdown, so all punctuation that means something there becomes an entity."""
    special = r"[^\w ./:,()·=+-]|(?<![^\W_])_|_(?![^\W_])|(?<=fa):|(?<=fa\w):|^[-+ ]"
    label = "<br>".join(re.sub(special, _entity, line) for line in lines)
    # Mermaid takes an entity anywhere after one of these words for a colour.
    return '"' + re.sub(r"(?:s(?=tyle)|c(?=lassDef))(?=.*#)", _entity, label) + '"'


def _entity(match: re.Match[str]) -> str:
    return f"#{ord(match[0])};"


def dot(graph: Graph) -> Iterator[str]:
    yield "digraph lineage {"
    yield '  rankdir=LR; node [shape=box, fontname="Helvetica", fontsize=11]; edge [fontname="Helvetica", fontsize=9];'
    for node in graph.nodes:
        fill, stroke = _COLOURS[node.kind]
        style = "filled,rounded" if node.kind == "run" else "filled"
        if node.target:
            style += ",bold"
        label = _dot_text(*_lines(node))
        yield f'  {node.id} [label={label}, style="{style}", fillcolor="{fill}", color="{stroke}"];'
    for edge in graph.edges:
        style = "dashed" if edge.inferred else "solid"
        yield f"  {edge.source} -> {edge.sink} [label={_dot_text(edge.label)}, style={style}];"
    if graph.warnings:
        yield f'  warnings [label={_dot_text(*graph.warnings)}, shape=note, color="{_WARNING}"];'
    yield "}"


def _dot_text(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even in a quoted label."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _lines(box: Box) -> list[str]:
    tags = [printable(short_labels(box.tags))] if box.tags else []
    return [box.label, box.detail, *tags]
