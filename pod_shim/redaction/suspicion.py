"""Tells from its name whether a flag, variable or field holds a secret: HF_TOKEN does, --max-tokens does not."""

from __future__ import annotations

import re
from functools import lru_cache

from pod_shim.redaction.harmless import looks_random

_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
# These are matched against a name's words, in lower case and with a space after each.
_CERTAIN = (
    r"(?:pass(?:word|wd|phrase)|secret|credential|(?:api|access|private|account|auth) ?key)s? "
    r"|(?:auth|access|api|bearer) ?token |connection string |webhook url "
)
_LIKELY = (
    r"\b(?:\w{0,20}(?:token|(?<!by)(?<!com)pass|pwd)|key|pw|pat|auth|authorization|bearer|cookie|creds|dsn|jwt|sas"
    r"|sig(?:nature)?) "
)
# Too common in options and prose to be suspected there.
_LAST_WORDS_OF_VARIABLES = ("sk", "pin", "otp", "salt", "hmac", "headers", "mnemonic")
# After one of these, "token" is a piece of text, "key" an index and "pass" a sweep over the data.
_ORDINARY_BEFORE = """
    bos eos pad unk sep cls mask eot eod start end stop special image video audio class max min num n per first last
    new next think placeholder initializer input output label text prompt completion response question answer target
    source metric json sort group partition primary foreign cache object column data dataset split id index chat
    message messages topology feature hash row state model forward backward single multi second one two s use no
    implicit
"""
ORDINARY_BEFORE = frozenset(_ORDINARY_BEFORE.split())
# A name that ends in one of these says where a secret is, or how it is used.
_ABOUT_A_SECRET = """
    name file path dir directory ref id type mode method provider len length size count limit budget ttl timeout expiry
    expiration seconds enabled env var field prefix format region namespace class policy level endpoint host port user
    username sock stdin
"""
_ENDINGS_ABOUT_A_SECRET = tuple(
    f" {word}{plural} " for word in (*_ABOUT_A_SECRET.split(), "public key") for plural in ("", "s")
)
_SWITCH = r"(?i:true|false|yes|no|on|off|none|null)"
_KEY_FILE = r"/[\w./-]*\.(?:json|pem|key|ya?ml)|/(?:etc|var|run|secrets|root|home)/[\w./-]*"
# Also fractions, references to variables, and special tokens.
_HIDES_NOTHING = (
    rf"{_SWITCH}?|{_KEY_FILE}|-?\d+\.\d+(?:e-?\d+)?"
    r"|\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d)|\$\{\w+\}|\$\([^()]*\)|<\|?/?\w{1,16}\|?>"
)
# Every name that the patterns above suspect has one of these in it.
_STEMS = "token key pass pw pat auth secret cred bearer cookie dsn jwt sas sig connection webhook"

# HF_TOKEN is certain. TOKEN_GITHUB and --token-mixer are possible, and DATA_KEY unlikely: there the value decides.
CERTAIN, POSSIBLE, UNLIKELY = "certain", "possible", "unlikely"


@lru_cache(maxsize=4096)
def suspicion(name: str) -> str:
    """One of the three levels, or nothing."""
    if name in ("PWD", "OLDPWD") or not may_name_a_secret(name):
        return ""
    words = "".join(f"{word} " for word in _words(name))
    if words.endswith(_ENDINGS_ABOUT_A_SECRET) and not words.endswith("access key id "):
        return ""
    if re.search(_CERTAIN, words):
        return CERTAIN
    matches = list(re.finditer(_LIKELY, words))
    if not matches:
        return ""
    word_before = words[: matches[-1].start()].rstrip().rpartition(" ")[2]
    # A bare "key" is a selector's, a toleration's or a sort function's.
    if word_before in ORDINARY_BEFORE or name == "key":
        return UNLIKELY
    return CERTAIN if matches[-1].end() == len(words) else POSSIBLE


def may_name_a_secret(text: str) -> bool:
    lowered = text.lower().replace("path", " ")  # Which has "pat" in it.
    return any(stem in lowered for stem in _STEMS.split())


def hides_nothing(value: str) -> bool:
    return bool(re.fullmatch(_HIDES_NOTHING, value))


def is_secret(name: str, value: str) -> bool:
    """For an option or a field, whose value may be written as a reference."""
    level = suspicion(name)
    return bool(level) and not hides_nothing(value) and (level == CERTAIN or looks_random(value))


def names_a_secret(variable: str) -> bool:
    return suspicion(variable) in (CERTAIN, POSSIBLE) or ends_like_a_secret(variable)


def ends_like_a_secret(variable: str) -> bool:
    return variable.lower().rpartition("_")[2] in _LAST_WORDS_OF_VARIABLES


def is_secret_variable(name: str, value: str) -> bool:
    """Whether the name rules the value out. TOKEN_DROPOUT=0.1 and the path of a key file are settings."""
    if not value or not names_a_secret(name) or (value.startswith("/") and re.fullmatch(_KEY_FILE, value)):
        return False
    return suspicion(name) != POSSIBLE or not re.fullmatch(rf"{_SWITCH}|[\d.e-]{{1,6}}", value)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(_WORD, name[-200:])]
