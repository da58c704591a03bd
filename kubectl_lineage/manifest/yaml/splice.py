"""Carries a rewrite into the user's text by inserting, so that all they wrote survives.

What cannot be extended where it stands (an alias, an explicit null) becomes a comment, followed by its new value.
Every spliced document is parsed again and compared with the rewrite.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kubectl_lineage.manifest.rewrite.patch import items_before
from kubectl_lineage.manifest.rewrite.workloads import Rewrite
from kubectl_lineage.manifest.yaml.load import Document, Manifest, newline_of
from kubectl_lineage.manifest.yaml.nodes import LINE_BREAK, Node, Unreadable
from kubectl_lineage.manifest.yaml.render import block, flow
from kubectl_lineage.manifest.yaml.scalars import as_key, json_text
from kubectl_lineage.model.objects import Object


class Edit(NamedTuple):
    position: int
    text: str
    replaces: int = 0  # Characters. Only a null in JSON, which has no comments, is ever replaced.


class Change(NamedTuple):
    before: Document
    after: Document
    edits: list[Edit]  # In order, at positions in `before`.


def splice(manifest: Manifest, rewrites: Iterable[Rewrite]) -> str:
    """The manifest's text with those of `rewrites` whose originals are its workloads."""
    replacements = changes(manifest, rewrites)
    return edited(manifest.text, [Edit(old.start, new.text, len(old.text)) for old, new, _ in replacements])


def by_manifest(manifests: Sequence[Manifest], rewrites: Iterable[Rewrite]) -> Iterator[tuple[Manifest, list[Rewrite]]]:
    """Each with the rewrites of its own workloads, so that a folder of many files is not searched for each."""
    by_original = {id(rewrite.original): rewrite for rewrite in rewrites}
    for manifest in manifests:
        yield manifest, [by_original[id(item)] for item in manifest.objects if id(item) in by_original]


def changes(manifest: Manifest, rewrites: Iterable[Rewrite]) -> Iterator[Change]:
    rewritten = {id(rewrite.original): rewrite.rewritten for rewrite in rewrites if rewrite.changed}
    for document in manifest.documents:
        if document.root and (wanted := _substitute(document.root.data, rewritten)) != document.root.data:
            yield _change(document, document.root, wanted)


def edited(text: str, edits: Sequence[Edit]) -> str:
    pieces, done = [], 0
    for edit in edits:
        pieces += [text[done : edit.position], edit.text]
        done = edit.position + edit.replaces
    return "".join([*pieces, text[done:]])


def _substitute(data: Any, rewritten: Mapping[int, Object]) -> Any:
    if isinstance(data, dict) and isinstance(data.get("items"), list):
        return data | {"items": [_substitute(item, rewritten) for item in data["items"]]}
    return rewritten.get(id(data), data)


def _change(document: Document, root: Node, wanted: Object) -> Change:
    splicer = _Splicer(document, root)
    splicer.extend(root, wanted, root)
    edits = sorted(splicer.edits, key=lambda edit: edit.position)
    after = Document(edited(document.text, edits), is_json=document.is_json)
    with contextlib.suppress(Unreadable, ValueError):
        after.parse(alias_budget=1 << 62)
    if after.root and after.root.data == wanted:
        return Change(document, after, edits)
    # A shape too rare to have a rule: the whole document becomes a comment, and its rewrite follows.
    line_starts = [0, *(match.end() for match in LINE_BREAK.finditer(document.text))][:-1]
    edits = [*(Edit(start, "# ") for start in line_starts), Edit(len(document.text), splicer.lines(block(wanted), 0))]
    return Change(document, Document(edited(document.text, edits)), edits)


class _Splicer:
    """Walks a document in the order written, so that each anchor is done before its aliases."""

    def __init__(self, document: Document, root: Node) -> None:
        self.text = document.text
        self.is_json = document.is_json
        self.newline = newline_of(self.text)
        self.edits: list[Edit] = []
        self.meanings: dict[Node, Any] = {}  # What the nodes that were visited mean after the edits.
        self.has_aliases = "*" in self.text and any(node.target for node in root.walk())
        self.list_indent = 0 if self.is_json else next(self._list_indents(root), 0)

    def _list_indents(self, root: Node) -> Iterator[int]:
        for node in root.walk():
            for value in node.fields.values():
                if value.style == "block" and isinstance(value.data, list):
                    yield max(self._column(value.start) - self._column(node.start), 0)

    def extend(self, node: Node, wanted: Any, parent: Node) -> None:
        if not self.has_aliases and node.data == wanted:
            return
        if node.is_collection and isinstance(wanted, dict):
            self._extend_mapping(node, wanted)
        elif node.is_collection:
            self._extend_list(node, wanted)
        elif self._meaning(node) == wanted:
            pass
        elif isinstance(node.data, str) and node.data and not node.target:
            self._prefix(node, wanted, parent)
        else:
            self._replace(node, wanted, parent)
        self.meanings[node] = wanted

    def _meaning(self, node: Node) -> Any:
        node = node.resolved
        if node in self.meanings or not node.is_collection:
            return self.meanings.get(node, node.data)
        if isinstance(node.data, list):
            return [self._meaning(item) for item in node.children]
        return self._current_fields(node)

    def _current_fields(self, node: Node) -> Object:
        fields: Object = {}
        for key, value in node.pairs():
            fields |= self._merged(value) if key.is_merge else {as_key(key.data): self._meaning(value)}
        return fields

    def _merged(self, value: Node) -> Object:
        merged = self._meaning(value)
        mappings = reversed(merged) if isinstance(merged, list) else [merged]
        return {key: item for mapping in mappings for key, item in mapping.items()}

    def _extend_mapping(self, node: Node, wanted: Object) -> None:
        for key, value in node.pairs():
            if key.is_merge and self._merged(value).keys() - wanted.keys():
                self.extend(value, value.data, node)  # Its anchor has gained keys that must not come here.
            elif node.fields.get(as_key(key.data)) is value:
                self.extend(value, wanted[as_key(key.data)], node)
        # What a merge brings in is overridden by a later key.
        current = self._current_fields(node)
        added = {key: value for key, value in wanted.items() if key not in current or current[key] != value}
        can_go_first = node.style == "block" and self._starts_line(node.start)
        if "metadata" in added and "metadata" not in current and can_go_first:
            self._insert_lines(self._line_start(node.start), {"metadata": added.pop("metadata")}, node)
        if added:
            self._append(node, added)

    def _extend_list(self, node: Node, wanted: list[Any]) -> None:
        first = items_before(node.data, wanted)
        if first and node.style == "flow":
            self.edits.append(Edit(node.start + 1, "".join(f"{entry}, " for entry in self._entries(wanted[:first]))))
        elif first:
            self._insert_lines(self._line_start(node.start), wanted[:first], node)
        for item, wanted_item in zip(node.children, wanted[first:], strict=False):
            self.extend(item, wanted_item, node)
        if added := wanted[first + len(node.children) :]:
            self._append(node, added)

    def _append(self, node: Node, added: Any) -> None:
        if node.style == "block":
            self._insert_lines(self._line_after(node), added, node)
            return
        entries, closing = self._entries(added), node.end - 1
        last = node.children[-1].end if node.children else node.start + 1
        if not self._starts_line(closing):
            comma = ", " if node.children and entries else ""
            self.edits.append(Edit(last, comma + ", ".join(entries)))
            return
        # Whole lines, each with a comma on the side where the user's lines need none.
        line_start = self._line_start(closing)
        indent = self.text[line_start:closing] + "  "
        is_order_free = isinstance(added, dict) and not self.has_aliases  # A merge overrides the keys before it.
        if is_order_free and node.children and self._starts_line(node.children[0].start):
            line_start = self._line_start(node.children[0].start)
            indent, entries = self.text[line_start : node.children[0].start], [f"{entry}," for entry in entries]
        else:
            needs_comma = bool(node.children) and "," not in re.sub(r"#.*", "", self.text[last:closing])
            entries = [f", {entry}" if index or needs_comma else entry for index, entry in enumerate(entries)]
        self.edits.append(Edit(line_start, "".join(indent + entry + self.newline for entry in entries)))

    def _entries(self, added: Any) -> list[str]:
        write = json_text if self.is_json else flow
        if isinstance(added, dict):
            return [f"{write(key)}: {write(value)}" for key, value in added.items()]
        return [write(item) for item in added]

    def _prefix(self, node: Node, wanted: str, parent: Node) -> None:
        prefix = wanted.removesuffix(node.data)
        if node.style:
            self.edits.append(Edit(node.start + 1, prefix))
        elif parent.style == "flow":
            self.edits += [Edit(node.start, f'"{prefix}'), Edit(node.end, '"')]
        else:
            self.edits.append(Edit(node.start, prefix))

    def _replace(self, node: Node, wanted: Any, parent: Node) -> None:
        is_written = node.start < node.end
        if self.is_json:
            self.edits.append(Edit(node.start, json_text(wanted), node.end - node.start))
        elif parent.style == "flow" and is_written:
            line_end = self.newline + " " * self._column(node.start)
            self.edits += [Edit(node.start, f"{flow(wanted)} # "), Edit(node.end, line_end)]
        elif parent.style == "flow" or not (wanted and isinstance(wanted, dict | list)):
            self.edits.append(Edit(node.start, f"{flow(wanted)} # " if is_written else f" {flow(wanted)}"))
        else:
            if is_written:
                self.edits.append(Edit(node.start, "# "))
            is_list_in_mapping = isinstance(wanted, list) and isinstance(parent.data, dict)
            column = self._column(parent.start) + (self.list_indent if is_list_in_mapping else 2)
            self.edits.append(Edit(self._line_after(node), self.lines(block(wanted, self.list_indent), column)))

    def _insert_lines(self, position: int, added: Any, beside: Node) -> None:
        self.edits.append(Edit(position, self.lines(block(added, self.list_indent), self._column(beside.start))))

    def lines(self, lines: list[str], column: int) -> str:
        return "".join(" " * column + line + self.newline for line in lines)

    def _line_after(self, node: Node) -> int:
        while node.style == "block":
            node = node.children[-1]
        end = node.end
        if node.style in ("|", ">"):
            # Its end is past the blank lines that follow it, and only with + are they part of it.
            if "+" in self.text[node.start : node.start + 3]:
                return end
            end = node.start + len(self.text[node.start : end].rstrip("\r\n"))
        line_break = LINE_BREAK.search(self.text, end)
        return line_break.end() if line_break else len(self.text)

    def _line_start(self, position: int) -> int:
        start = self.text.rfind("\n", 0, position) + 1
        return max(start, self.text.rfind("\r", start, position) + 1)

    def _column(self, position: int) -> int:
        return position - self._line_start(position)

    def _starts_line(self, position: int) -> bool:
        while position and self.text[position - 1] in " \t":
            position -= 1
        return not position or self.text[position - 1] in "\r\n"
