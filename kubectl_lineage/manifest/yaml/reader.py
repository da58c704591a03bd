"""Reads one YAML document as kubectl does. A library finds the structure; the meaning is given here.

libyaml comes first: it is quick, and kubectl's parser is a port of it. It refuses a little more, such as [done:].
"""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable
from typing import Any

import yaml  # type: ignore[import-untyped]

from kubectl_lineage.manifest.yaml.nodes import DEEPEST, INDENTATION_HINT, Node, Unreadable, too_deep
from kubectl_lineage.manifest.yaml.scalars import as_key, meaning

MOST_ALIAS_BYTES = 3 << 20  # The API server takes no larger request.
_PROPERTIES = re.compile(r"(?:[&!][^\s,\]}]*(?:\s+(?:#[^\r\n]*\s+)*)?)*")
_COLON = re.compile(r"(?:\s*:)?")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def parse_yaml(text: str, alias_budget: int = MOST_ALIAS_BYTES) -> tuple[Node | None, int]:
    """The document's root, if it has one, and the bytes that its aliases stand for."""
    text = _NOT_UTF8.sub("\ufffd", text)  # As kubectl reads such bytes.
    if yaml.__with_libyaml__ and "\ufeff" not in text:  # libyaml's positions may leave out a byte order mark.
        with contextlib.suppress(yaml.YAMLError):
            return _Builder(text, alias_budget).build(iter(yaml.CBaseLoader(text).get_event, None))
    from kubectl_lineage.manifest.yaml.fallback import events_of

    return _Builder(text, alias_budget).build(events_of(text))


class _Builder:
    def __init__(self, text: str, alias_budget: int) -> None:
        self.text = text
        self.alias_budget = alias_budget
        self.alias_bytes = 0
        self.open_nodes = [Node([], 0)]
        self.anchors: dict[str, Node] = {}
        self.extents: dict[Node, tuple[int, int]] = {}

    def build(self, events: Iterable[Any]) -> tuple[Node | None, int]:
        open_nodes, event = self.open_nodes, None
        try:
            for event in events:
                match type(event).__name__:  # The two libraries' classes have the same names and fields.
                    case "ScalarEvent":
                        open_nodes[-1].children.append(self._scalar(event))
                    case "MappingStartEvent":
                        open_nodes.append(self._open(event, {}))
                    case "MappingEndEvent" | "SequenceEndEvent":
                        node = self._close(open_nodes.pop(), event)
                        open_nodes[-1].children.append(node)
                    case "SequenceStartEvent":
                        open_nodes.append(self._open(event, []))
                    case "AliasEvent":
                        open_nodes[-1].children.append(self._alias(event))
                    case "DocumentEndEvent" if event.explicit:
                        break
                    case "DocumentStartEvent" if open_nodes[0].children:
                        problem = "a second document starts without a line of ---"
                        raise Unreadable(problem, event.start_mark.index, INDENTATION_HINT)
        except (ValueError, OverflowError, AssertionError) as error:  # A bad escape, tag or directive.
            raise Unreadable(str(error), event.start_mark.index if event else 0) from None
        return next(iter(open_nodes[0].children), None), self.alias_bytes

    def _past(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self.text, position)
        return match.end() if match else position

    def _scalar(self, event: Any) -> Node:
        start, end, style = event.start_mark.index, event.end_mark.index, event.style or ""
        node = Node(event.value if style else meaning(event.value), start, end, style)
        if event.anchor or event.tag:
            node.start = min(self._past(_PROPERTIES, start), end)
            if event.anchor:
                self.anchors[event.anchor] = node
            if event.tag:
                node.data = _tagged(event.value, str(event.tag).rpartition(":")[2])
        elif start == end and isinstance((parent := self.open_nodes[-1]).data, dict) and len(parent.children) % 2:
            node.start = node.end = self._past(_COLON, parent.children[-1].end)  # An empty value has no mark.
        return node

    def _open(self, event: Any, empty: dict[str, Any] | list[Any]) -> Node:
        if len(self.open_nodes) > DEEPEST:
            raise too_deep(event.start_mark.index)
        start = event.end_mark.index
        if event.flow_style or (isinstance(empty, list) and self.text[start] != "-"):
            start -= 1  # The mark is past the bracket, or past the dash of a list that is not indented.
        node = Node(empty, start, start, "flow" if event.flow_style else "block")
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _close(self, node: Node, event: Any) -> Node:
        node.end = event.end_mark.index if node.style == "flow" else node.children[-1].end
        if isinstance(node.data, list):
            node.data = [item.data for item in node.children]
            return node
        # Keys and merges apply in the order written, so a merge overrides the keys before it.
        for key, value in node.pairs():
            if isinstance(key.data, str) and key.data != "<<":
                node.fields[key.data], node.data[key.data] = value, value.data
            else:
                fields = _fields_of(key, value)
                node.fields |= fields
                node.data |= {name: field.data for name, field in fields.items()}
        return node

    def _alias(self, event: Any) -> Node:
        position, target = event.start_mark.index, self.anchors.get(event.anchor)
        if target is None:
            raise Unreadable(f"the alias *{event.anchor} has no anchor before it in its document", position)
        if target in self.open_nodes:
            raise Unreadable(f"the anchor &{event.anchor} contains itself", position)
        size, height = self._extent(target)
        if len(self.open_nodes) + height > DEEPEST:
            raise too_deep(position)
        self.alias_bytes += size
        if self.alias_bytes > self.alias_budget:
            problem = f"aliases expand to more than the limit of {MOST_ALIAS_BYTES >> 20} MiB"
            raise Unreadable(problem, position, "Use fewer aliases, or split the file.")
        return Node(target.data, position, event.end_mark.index, "*", target=target)

    def _extent(self, node: Node) -> tuple[int, int]:
        """About how many bytes it takes once aliases are expanded, and how deep it is then."""
        if not node.is_collection:
            return 8 + len(str(node.data)), 0
        if node not in self.extents:
            sizes, heights = zip((8, 0), *(self._extent(child.resolved) for child in node.children), strict=True)
            self.extents[node] = sum(sizes), 1 + max(heights)
        return self.extents[node]


def _tagged(value: str, tag: str) -> Any:
    if tag == "binary":
        return base64.b64decode(value).decode(errors="replace")
    return meaning(value) if tag in ("int", "float", "bool", "null") else value


def _fields_of(key: Node, value: Node) -> dict[str, Node]:
    """What one pair gives its mapping."""
    if key.resolved.is_collection:
        raise Unreadable("a list or mapping is used as a key", key.start, "Quote it.")
    if not key.is_merge:
        return {as_key(key.data): value}
    fields: dict[str, Node] = {}
    for merged in reversed(value.children if isinstance(value.data, list) and not value.target else [value]):
        if not isinstance(merged.data, dict):
            raise Unreadable("<< takes a mapping or a list of mappings", value.start)
        fields |= merged.resolved.fields
    return fields
