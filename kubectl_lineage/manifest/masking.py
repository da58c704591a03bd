"""Hides the secrets in a manifest's text. The result is still a manifest, and has the same lines."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache

from kubectl_lineage.kinds.labels import LAST_APPLIED
from kubectl_lineage.manifest.yaml.load import Document, split, terminated
from kubectl_lineage.manifest.yaml.nodes import LINE_BREAK, Node, Unreadable
from kubectl_lineage.manifest.yaml.scalars import as_key, json_text, scalar_text
from kubectl_lineage.manifest.yaml.splice import Edit, edited
from pod_shim.protocol.layout import CONFIG_VARIABLE
from pod_shim.redaction import MASK, Secrets, is_secret, mask_arguments, mask_spans, mask_text, secret_spans

_RAY_ENVIRONMENT = "runtimeEnvYAML"
# A weak password may equal one of these by chance, and the manifest is of no use without them.
_IDENTIFYING = ("apiVersion", "kind", "name", "namespace", "image", "claimName")
# These can be megabytes long, and whatever secret they hold shows in their text alone.
_NOT_PARSED_ABOVE = {"CustomResourceDefinition": 0, "ConfigMap": 64 << 10}
_NO_SECRETS = Secrets({})
_mask_scalar = lru_cache(maxsize=1024)(mask_text)  # Most are keys, which recur.


def mask_manifest(text: str, known: Secrets = _NO_SECRETS) -> str:
    """Copies of the `known` secrets are masked too, as a shell or envsubst leaves them."""
    text = terminated(text.encode(errors="surrogateescape").decode(errors="replace"))
    try:
        documents = list(split(text))
    except Unreadable:
        return known.text(text)
    pieces, done = [], 0
    for document in documents:
        pieces += [known.text(text[done : document.start]), mask_document(document, known)]
        done = document.start + len(document.text)
    return "".join([*pieces, known.text(text[done:])])


def mask_document(document: Document, known: Secrets = _NO_SECRETS) -> str:
    text = document.text
    if not document.root and len(text) <= _NOT_PARSED_ABOVE.get(document.declared_kind, len(text)):
        with contextlib.suppress(Unreadable):
            document.parse()
    if not document.root:
        return known.text(text)
    nodes = list(document.root.walk())
    mappings = [node for node in nodes if node.fields]
    pairs = [pair for node in mappings for pair in node.pairs()]
    environments = [(key, value.resolved) for key, value in pairs if key.data in ("env", "env_vars")]
    variables = [variable for key, value in environments for variable in _variables(key, value)]
    own = Secrets({name: as_key(node.data) for name, node in variables if not _is_reference(node)})
    by_context = _masked_variables(variables, own)
    for node in mappings:
        _mask_by_context(node, by_context)
    structure = {key for key, _ in pairs} | {value for key, value in pairs if key.data in _IDENTIFYING}
    nested = {value.resolved for key, value in pairs if key.data == _RAY_ENVIRONMENT}
    edits, done, has_comments = [], 0, "#" in text
    for node in nodes:
        if node.is_collection or node.target or node.start == node.end:
            continue
        if has_comments:
            edits += _comment_edits(text, done, node.start, (own, known))
        done = node.end
        written, copied = text[node.start : node.end], () if node in structure else (own, known)
        if node.style in ("|", ">"):
            header, body = _header_and_body(written)
            if node in nested:
                body = _mask_nested(body)
            body = _masked_block(body, header, node in by_context, copied)
            edits.append(Edit(node.start, header + body, len(written)))
            continue
        plain = as_key(node.data)
        masked = by_context.get(node) or _mask_scalar(plain)
        if copied and (copies := _copy_spans(masked, copied)):
            masked = mask_spans(masked, copies)
        if node in nested:
            masked = _mask_nested(masked)
        if masked != plain:
            line_breaks = "".join(re.findall(r"(?:\r\n?|\n) *", written))
            respelled = json_text(masked) if node.style == '"' else scalar_text(masked)
            edits.append(Edit(node.start, respelled + line_breaks, len(written)))
    return edited(text, [*edits, *_comment_edits(text, done, len(text), (own, known))])


def _variables(key: Node, value: Node) -> list[tuple[str, Node]]:
    """The names and values in a container's `env`, or in the `env_vars` of a Ray job."""
    named = []
    if key.data == "env_vars":
        named = list(value.fields.items())
    elif key.data == "env" and isinstance(value.data, list):
        items = [item.resolved for item in value.children if "value" in item.resolved.fields]
        named = [(str(item.data.get("name")), item.fields["value"]) for item in items]
    return [
        (name, node.resolved)
        for name, node in named
        if name != CONFIG_VARIABLE and node.data is not None and not node.resolved.is_collection
    ]


def _is_reference(node: Node) -> bool:
    return bool(re.fullmatch(r"\$\(\w+\)", as_key(node.data)))


def _masked_variables(variables: list[tuple[str, Node]], secrets: Secrets) -> dict[Node, str]:
    """Those of which more is withheld than patterns alone would mask."""
    masked = {}
    for name, node in variables:
        value = as_key(node.data)
        if not _is_reference(node) and (shown := secrets.variable(name, value)) != _mask_scalar(value):
            masked[node] = shown
    return masked


def _mask_nested(text: str) -> str:
    masked = mask_manifest(text)
    return masked if text.endswith(("\n", "\r")) else masked.rstrip("\r\n")


def _copy_spans(text: str, copied: Sequence[Secrets]) -> list[tuple[int, int]]:
    return [span for secrets in copied for span in secrets.copy_spans(text)]


def _comment_edits(text: str, start: int, end: int, copied: Sequence[Secrets]) -> list[Edit]:
    """Between two scalars, only comments can hold a secret. Users comment out whole variables."""
    first = text.find("#", start, end)
    if first < 0:
        return []
    between = text[first:end]
    only_comments = re.sub(r"(?m)^[^#\r\n]*#*", lambda match: " " * len(match[0]), between)
    spans = [*secret_spans(only_comments), *_copy_spans(only_comments, copied)]
    return [Edit(first, mask_spans(between, spans), len(between))]


def _header_and_body(block: str) -> tuple[str, str]:
    line_break = LINE_BREAK.search(block)
    end = line_break.end() if line_break else len(block)
    return mask_text(block[:end]), block[end:]


def _masked_block(body: str, header: str, is_secret_throughout: bool, copied: Sequence[Secrets]) -> str:
    if is_secret_throughout:
        return mask_spans(body, [(0, len(body))])
    # In a folded scalar, a flag's value may be on the next line.
    unfolded = secret_spans(re.sub(r"[\r\n]", " ", body)) if header[0] == ">" else []
    return mask_spans(body, [*secret_spans(body), *unfolded, *_copy_spans(body, copied)])


def _mask_by_context(node: Node, masked: dict[Node, str]) -> None:
    """Adds the scalars of this mapping that are secret for what stands beside them."""
    secret_values = []
    name = node.data.get("name")
    if isinstance(name, str) and "value" in node.fields and is_secret(name, as_key(node.data["value"])):
        secret_values += [node.fields["value"], *(value for key, value in node.pairs() if key.data == "value")]
    for key, value in node.pairs():
        is_secret_field = not value.resolved.is_collection and is_secret(str(key.data), as_key(value.data))
        if key.data == LAST_APPLIED or is_secret_field:
            secret_values.append(value)
        elif key.data in ("data", "stringData") and node.data.get("kind") == "Secret":
            secret_values += [item for child in value.resolved.walk() for item in child.resolved.fields.values()]
            secret_values += value.resolved.children[1::2]
    if secret_values:
        masked |= {value.resolved: MASK for value in secret_values if value.data is not None}
    if lists := {key: value.resolved.children for key, value in node.fields.items() if isinstance(value.data, list)}:
        for words in ([*lists.pop("command", ()), *lists.pop("args", ())], *lists.values()):
            _mask_words(words, masked)


def _mask_words(nodes: list[Node], masked: dict[Node, str]) -> None:
    scalars = [node.resolved for node in nodes if not node.resolved.is_collection]
    if not scalars:
        return
    words = [as_key(node.data) for node in scalars]
    for node, word, masked_word in zip(scalars, words, mask_arguments(words), strict=True):
        is_masked_for_its_place = masked_word != _mask_scalar(word)
        if is_masked_for_its_place and masked.get(node) != MASK:
            masked[node] = masked_word
