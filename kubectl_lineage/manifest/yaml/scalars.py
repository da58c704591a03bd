"""What an unquoted word means in the YAML 1.1 of kubectl, and how to write a value so that it is read back."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|(0[0-7]{0,22})|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_SAFE_UNQUOTED = re.compile(r"[A-Za-z/][A-Za-z0-9_./+=-]*")
_JSON_ONLY_ESCAPE = re.compile(r"\\\\|(\\/|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)")
_NOT_LITERAL = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def meaning(word: str) -> Any:
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "+-.0123456789":
        return word
    digits = word.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return word


def as_key(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@lru_cache(maxsize=1024, typed=True)  # Most are the words that every rewrite adds.
def scalar_text(value: Any) -> str:
    """On one line, and fit for any place in a YAML document."""
    if isinstance(value, str) and _SAFE_UNQUOTED.fullmatch(value) and value not in _WORDS:
        return value
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json_text(value)


def json_text(value: Any) -> str:
    """JSON that is valid YAML as well."""
    return _escaped(json.dumps(value, ensure_ascii=False))


def json_as_yaml(text: str) -> str:
    """Respells the few characters of a JSON text that YAML would refuse or read differently."""
    text = _JSON_ONLY_ESCAPE.sub(lambda match: json.loads(f'"{match[1]}"') if match[1] else match[0], text)
    return _escaped(text)


def _escaped(text: str) -> str:
    return _NOT_LITERAL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
