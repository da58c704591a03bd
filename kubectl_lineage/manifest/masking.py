"""Hides the secrets in a manifest's text. The result is still a manifest, and has the same lines."""

from __future__ import annotations

import contextlib
import re
from functools import lru_cache

from kubectl_lineage.manifest.load import Document, split, terminated
from kubectl_lineage.manifest.nodes import LINE_BREAK, Node, Unreadable
from kubectl_lineage.manifest.scalars import as_key, json_text, scalar_text
from kubectl_lineage.manifest.splice import Edit, edited
from pod_shim.masking import MASK, mask_arguments, mask_spans, mask_text, secret_spans
from pod_shim.secret_names import is_secret

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# These can be megabytes long, and whatever secret they hold shows in their text alone.
_NOT_PARSED_ABOVE = {"CustomResourceDefinition": 0, "ConfigMap": 64 << 10}
_mask_scalar = lru_cache(maxsize=1024)(mask_text)  # Most are keys, which recur.


def mask_manifest(text: str) -> str:
    text = terminated(text.encode(errors="surrogateescape").decode(errors="replace"))
    try:
        documents = list(split(text))
    except Unreadable:
        return mask_text(text)
    pieces, done = [], 0
    for document in documents:
        pieces += [mask_text(text[done : document.start]), mask_document(document)]
        done = document.start + len(document.text)
    return "".join([*pieces, mask_text(text[done:])])


def mask_document(document: Document) -> str:
    text = document.text
    if not document.root and len(text) <= _NOT_PARSED_ABOVE.get(document.declared_kind, len(text)):
        with contextlib.suppress(Unreadable):
            document.parse()
    if not document.root:
        return mask_text(text)
    nodes = list(document.root.walk())
    by_context: dict[Node, str] = {}
    for node in nodes:
        if node.fields:
            _mask_by_context(node, by_context)
    edits, done = [], 0
    for node in nodes:
        if node.is_collection or node.target or node.start == node.end:
            continue
        edits += _comment_edits(text, done, node.start)
        done = node.end
        written = text[node.start : node.end]
        if node.style in ("|", ">"):
            edits.append(Edit(node.start, _masked_block(written, by_context.get(node) == MASK), len(written)))
        elif (masked := by_context.get(node) or _mask_scalar(as_key(node.data))) != as_key(node.data):
            line_breaks = "".join(re.findall(r"(?:\r\n?|\n) *", written))
            respelled = json_text(masked) if node.style == '"' else scalar_text(masked)
            edits.append(Edit(node.start, respelled + line_breaks, len(written)))
    return edited(text, [*edits, *_comment_edits(text, done, len(text))])


def _comment_edits(text: str, start: int, end: int) -> list[Edit]:
    """Between two scalars, only comments can hold a secret. Users comment out whole variables."""
    first = text.find("#", start, end)
    if first < 0:
        return []
    between = text[first:end]
    only_comments = re.sub(r"(?m)^[^#\r\n]*#*", lambda match: " " * len(match[0]), between)
    return [Edit(first, mask_spans(between, secret_spans(only_comments)), len(between))]


def _masked_block(written: str, is_secret_throughout: bool) -> str:
    header = LINE_BREAK.search(written)
    if is_secret_throughout:
        return mask_spans(written, [(header.end() if header else len(written), len(written))])
    # In a folded scalar, a flag's value may be on the next line.
    unfolded = secret_spans(re.sub(r"[\r\n]", " ", written)) if written[0] == ">" else []
    return mask_spans(written, [*secret_spans(written), *unfolded])


def _mask_by_context(node: Node, masked: dict[Node, str]) -> None:
    """Adds the scalars of this mapping that are secret for what stands beside them."""
    secret_values = []
    name = node.data.get("name")
    if isinstance(name, str) and "value" in node.fields and is_secret(name, as_key(node.data["value"])):
        secret_values += [node.fields["value"], *(value for key, value in node.pairs() if key.data == "value")]
    for key, value in node.pairs():
        is_secret_field = not value.resolved.is_collection and is_secret(str(key.data), as_key(value.data))
        if key.data == _LAST_APPLIED or is_secret_field:
            secret_values.append(value)
        elif key.data in ("data", "stringData") and node.data.get("kind") == "Secret":
            secret_values += [item for child in value.resolved.walk() for item in child.resolved.fields.values()]
            secret_values += value.resolved.children[1::2]
    masked |= {value.resolved: MASK for value in secret_values if value.data is not None}
    lists = {key: value.resolved.children for key, value in node.fields.items() if isinstance(value.data, list)}
    for words in ([*lists.pop("command", ()), *lists.pop("args", ())], *lists.values()):
        _mask_words(words, masked)


def _mask_words(nodes: list[Node], masked: dict[Node, str]) -> None:
    scalars = [node.resolved for node in nodes if not node.resolved.is_collection]
    if not scalars:
        return
    words = [as_key(node.data) for node in scalars]
    for node, word, masked_word in zip(scalars, words, mask_arguments(words), strict=True):
        if masked_word != word and masked.get(node) != MASK:
            masked[node] = masked_word
