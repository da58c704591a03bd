"""Splits a manifest into documents and finds its workloads, reading it as kubectl would."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import KINDS, kind_of, supported_kind
from kubectl_lineage.manifest.yaml.nodes import LINE_BREAK, Node, Unreadable, parse_json, too_deep
from kubectl_lineage.manifest.yaml.reader import MOST_ALIAS_BYTES, parse_yaml
from kubectl_lineage.manifest.yaml.scalars import json_as_yaml
from kubectl_lineage.model.objects import Object, find, find_all, items_at, name_of

LARGEST_FILE = 16 << 20
# Documents that only pass through are checked until they add up to this. kubectl checks the others.
_CHECKED_BYTES = 64 << 10
_RUNTIME_KINDS = {name for kind in KINDS for name in kind.runtime_kinds}
_NEEDED_KINDS = {*_RUNTIME_KINDS, *(kind.kind for kind in KINDS)}
_SEPARATOR = re.compile(r"^---(.*)\n\ufeff?", re.MULTILINE)  # Files that were joined each bring a BOM.
_JSON_OPENING = re.compile(r"[ \t\r\n]*(?=\{)")
_STRICT_JSON = json.JSONDecoder(parse_constant=int)  # Which refuses NaN and Infinity.
_SPACE = re.compile(r"[ \t\r\n]*")
# A parser stops at these, or up to two lines later, in words that do not name them.
_SLIPS = {
    r"^```": "Take out the lines of ```, which are Markdown's.",
    r"^[ -]*\xa0|:\xa0": "Retype the no-break spaces at or above that line. Text from a web page often has them.",
    r"^[ \t]*//": "Take out the comment that starts with //, which neither YAML nor JSON allows.",
    r"(^ *|[:-] )\{[{%]": "If this is a template, render it first. Otherwise quote the value.",
    r"\r(?!\n)": "Save it with LF or CRLF line ends. With CR alone, kubectl reads only the first document.",
}


class Source(NamedTuple):
    name: str
    content: bytes


@dataclass(eq=False)
class Document:
    text: str
    start: int = 0  # In its file.
    is_json: bool = False
    root: Node | None = None  # None if it is empty, or large and of no concern to us.

    @cached_property
    def declared_kind(self) -> str:
        """The kind, where it shows without parsing."""
        kinds = re.findall(r"^[\"']?kind[\"']? *: *(.*)", self.text, re.MULTILINE)
        return kinds[0].strip() if len(kinds) == 1 and kinds[0].strip().isalnum() else ""

    def parse(self, alias_budget: int = MOST_ALIAS_BYTES) -> int:
        """Sets `root`, and returns the bytes that aliases stand for."""
        self.root, alias_bytes = (parse_json(self.text), 0) if self.is_json else parse_yaml(self.text, alias_budget)
        _type_items(self.root.data if self.root else None)
        return alias_bytes


@dataclass(eq=False)
class Manifest:
    name: str
    text: str  # Without a byte order mark. Bytes that are not UTF-8 are surrogate escapes.
    documents: list[Document]

    @cached_property
    def objects(self) -> list[Object]:
        """Those that were read, with lists flattened. All workloads and training runtimes are among them."""
        return [item for document in self.documents if document.root for item in objects_in(document.root.data)]

    @property
    def workloads(self) -> list[Object]:
        return [item for item in self.objects if kind_of(item)]

    @property
    def unsupported(self) -> list[Object]:
        """Objects that run pods, but are of no kind that can be traced."""
        others = (item for item in self.objects if not kind_of(item) and str(item.get("kind")) not in _RUNTIME_KINDS)
        return [item for item in others if _has_containers(item.get("spec"))]

    @cached_property
    def runtimes(self) -> list[Object]:
        return [item for item in self.objects if str(item.get("kind")) in _RUNTIME_KINDS]

    def text_of(self, workload: Object) -> str:
        """The workload's own document or, for an item of a list, that item as JSON."""
        return self._texts.get(id(workload)) or json.dumps(workload, indent=2) + "\n"

    @cached_property
    def _texts(self) -> dict[int, str]:
        return {id(document.root.data): document.text for document in self.documents if document.root}


def _type_items(data: object) -> None:
    """The items of a JobList need not say that they are Jobs."""
    if isinstance(data, dict) and data.get("kind") != "List" and isinstance(data.get("items"), list):
        for item in items_at(data, "items"):
            if not item.keys() & {"apiVersion", "kind"}:
                item |= {"apiVersion": data.get("apiVersion"), "kind": str(data.get("kind")).removesuffix("List")}


def _has_containers(data: object) -> bool:
    return isinstance(find(data, "containers"), list) or any(map(_has_containers, find_all(data, "*")))


def objects_in(data: object) -> Iterator[Object]:
    if isinstance(data, dict) and isinstance(data.get("items"), list):
        for item in items_at(data, "items"):
            yield from objects_in(item)
    elif isinstance(data, dict):
        yield data


def load(source: Source) -> Manifest:
    if len(source.content) > LARGEST_FILE:
        raise LineageError(f"{source.name} is larger than the limit of {LARGEST_FILE >> 20} MiB", "Split it.")
    if source.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = source.content.decode("utf-16", "replace")
    else:
        text = source.content.decode("utf-8-sig", "surrogateescape")
    text = terminated(text)
    documents, start, check_budget, alias_budget = [], 0, _CHECKED_BYTES, MOST_ALIAS_BYTES
    try:
        for document in list(split(text)):
            documents.append(document)
            start, kind = document.start, document.declared_kind
            if kind and kind not in _NEEDED_KINDS and not kind.endswith("List"):
                if len(document.text) > check_budget:
                    continue
                check_budget -= len(document.text)
            alias_budget -= document.parse(alias_budget)
            _check_is_object(document.root)
    except Unreadable as error:
        line = len(LINE_BREAK.findall(text, 0, start + error.position)) + 1
        raise LineageError(f"{source.name}, line {line}: {error}", _slip_near(text, line) or error.hint) from None
    return Manifest(source.name, text, documents)


def _slip_near(text: str, line: int) -> str:
    lines = io.StringIO(text, newline="")
    near = "".join(islice(lines, max(line - 3, 0), line))
    return next((hint for slip, hint in _SLIPS.items() if re.search(slip, near, re.MULTILINE)), "")


def _check_is_object(root: Node | None) -> None:
    if root is None or root.data is None:
        return
    if not isinstance(root.data, dict):
        raise Unreadable("this is not a Kubernetes object", root.start, "Start each with apiVersion and kind.")
    if missing := [name for name in ("apiVersion", "kind") if not root.data.get(name)]:
        raise Unreadable(f"this object has no {' or '.join(missing)}", root.start)


def newline_of(text: str) -> str:
    return "\r\n" if text[: text.find("\n") + 1].endswith("\r\n") else "\n"


def terminated(text: str) -> str:
    """kubectl ends the last line before it parses, which matters to a block scalar there."""
    return text if text.endswith("\n") or not text else text + newline_of(text)


def split(text: str) -> Iterator[Document]:
    """Like kubectl, cuts at every line of --- before anything is parsed."""
    start = 0
    for separator in _SEPARATOR.finditer(text):
        if separator[1].strip()[:1] not in ("", "#"):
            raise Unreadable("only a comment may follow --- on its line", separator.start(), "Start a new line there.")
        yield from _documents(text[start : separator.start()], start)
        start = separator.end()
    yield from _documents(text[start:], start)


def _documents(text: str, offset: int) -> list[Document]:
    """JSON objects may follow each other with nothing between them."""
    documents, start = [], 0
    while opening := _JSON_OPENING.match(text, start):
        try:
            end = _STRICT_JSON.raw_decode(text, opening.end())[1]
        except RecursionError:
            raise too_deep(offset + start) from None
        except ValueError:
            break
        space = _SPACE.match(text, end)
        end = space.end() if space else end
        documents.append(Document(text[start:end], offset + start, is_json=True))
        start = end
    return documents if start == len(text) else [Document(text, offset)]


def runtimes_in(manifests: Sequence[Manifest]) -> list[Object]:
    return [runtime for manifest in manifests for runtime in manifest.runtimes]


def runtime_of(runtimes: Sequence[Object], workload: Object) -> Object | None:
    """The one that holds the workload's pod templates."""
    wanted, namespace = supported_kind(workload).runtime_reference(workload), find(workload, "metadata.namespace")
    for runtime in runtimes:
        is_in_reach = namespace is None or find(runtime, "metadata.namespace") in (None, namespace)
        if is_in_reach and (runtime["kind"], name_of(runtime)) == wanted:
            return runtime
    return None


def join(texts: Iterable[str]) -> str:
    """One YAML stream. Encode it with surrogate escapes."""
    pieces: list[str] = []
    for text in texts:
        newline, done = newline_of(text), 0
        documents = list(split(text))
        # kubectl would take a stream that opens with a brace for JSON throughout.
        if not text.startswith("---") and (pieces or text.lstrip().startswith("{")):
            pieces.append(f"---{newline}")
        for document in documents:
            is_after_json = done and done == document.start
            between = f"---{newline}" if is_after_json else text[done : document.start]
            pieces += [between, terminated(json_as_yaml(document.text) if document.is_json else document.text)]
            done = document.start + len(document.text)
        pieces.append(text[done:])
    return "".join(pieces)
