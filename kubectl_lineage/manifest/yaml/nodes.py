"""A parsed document: each value with its meaning and its place in the text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubectl_lineage.manifest.yaml.scalars import meaning

DEEPEST = 100  # Levels of nesting. The largest public CRDs have about 40.
LINE_BREAK = re.compile(r"\r\n?|\n")
INDENTATION_HINT = "Check its indentation, and the quotes and brackets above it."


class Unreadable(Exception):
    def __init__(self, problem: str, position: int, hint: str = "Correct it and try again.") -> None:
        super().__init__(problem)
        self.position = position
        self.hint = hint


@dataclass(slots=True, eq=False)
class Node:
    data: Any
    start: int  # Past any anchor or tag. In a block collection, at its first key or dash.
    end: int = 0  # In a block collection, the end of its last value.
    style: str = ""  # "block" or "flow" for a collection, * for an alias, else a scalar's quote or | or >.
    children: list[Node] = field(default_factory=list)  # As written: items, or keys and values in turn.
    fields: dict[str, Node] = field(default_factory=dict)  # The value that wins for each key, merged ones too.
    target: Node | None = None  # An alias's anchor.

    @property
    def resolved(self) -> Node:
        return self.target or self

    @property
    def is_collection(self) -> bool:
        return self.style in ("block", "flow")

    @property
    def is_merge(self) -> bool:
        return not self.style and self.data == "<<"

    def pairs(self) -> Iterator[tuple[Node, Node]]:
        children = iter(self.children)
        return zip(children, children)  # noqa: B905  # They come in pairs, and any keyword makes zip much slower.

    def walk(self) -> Iterator[Node]:
        """All nodes as written, in the order of the text."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            if node.children:
                pending += reversed(node.children)


def too_deep(position: int) -> Unreadable:
    return Unreadable(f"values are nested more than {DEEPEST} deep", position, "No Kubernetes object needs that.")


_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:]+')


def parse_json(text: str) -> Node:
    """`text` is one valid JSON value."""
    open_nodes = [Node([], 0)]
    for token in _JSON_TOKEN.finditer(text):
        word = token[0]
        if word in ("{", "["):
            if len(open_nodes) > DEEPEST:
                raise too_deep(token.start())
            open_nodes.append(Node({} if word == "{" else [], token.start(), style="flow"))
            continue
        if word == "}":
            node = open_nodes.pop()
            node.fields = {key.data: value for key, value in node.pairs()}
            node.data = {key: value.data for key, value in node.fields.items()}
        elif word == "]":
            node = open_nodes.pop()
            node.data = [item.data for item in node.children]
        elif word[0] == '"':
            node = Node(json.loads(word) if "\\" in word else word[1:-1], token.start(), style='"')
        else:
            node = Node(meaning(word), token.start())  # To kubectl, 2.0 is a whole number here too.
        node.end = token.end()
        open_nodes[-1].children.append(node)
    return open_nodes[0].children[0]
