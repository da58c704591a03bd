"""Tells from its name whether a flag, variable or field holds a secret: HF_TOKEN does, --max-tokens does not."""

from __future__ import annotations

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These are matched against a name's words, in lower case and with a space after each.
_CERTAIN = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|credential|(?:api|access|private|account|auth) ?key)s? "
    r"|(?:auth|access|api|bearer) ?token |connection string |webhook url "
)
_LIKELY = re.compile(
    r"\b(?:\w{0,20}token|key|pass|pwd?|pat|auth|authorization|bearer|cookie|creds|dsn|jwt|sas|sig(?:nature)?) "
)
# After one of these, "token" is a piece of text, "key" an index and "pass" a sweep over the data.
_ORDINARY_BEFORE = re.compile(
    r"\b(?:[be]os|pad|unk|sep|cls|mask|eo[td]|start|end|stop|special|image|video|audio|class|max|min|num|per|first"
    r"|last|new|next|think|placeholder|initializer|input|output|label|text|prompt|completion|response|question|answer"
    r"|target|source|metric|json|sort|group|partition|primary|foreign|cache|object|column|data|dataset|split|id|index"
    r"|chat|messages?|topology|feature|hash|row|state|model|forward|backward|single|multi|second|one|two|s|use|no)"
    r" \w+ $"
)
# A name that ends in one of these says where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(
    r"\b(?:name|file|path|dir|directory|ref|(?<!access key )id|type|mode|method|provider|len|length|size|count|limit"
    r"|budget|ttl|timeout|expiry|expiration|seconds|enabled|env|var|field|prefix|format|region|namespace|class|policy"
    r"|level|endpoint|host|port|user|username|sock|stdin|public key)s? $"
)
# Switches, fractions, references to variables, special tokens and the paths of key files.
_HIDES_NOTHING = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null)?|-?\d+\.\d+(?:e-?\d+)?|\$\w+|\$\{\w+\}|\$\([^()]*\)|<\|?/?\w{1,16}\|?>"
    r"|/[\w./-]*\.(?:json|pem|key|ya?ml)|/(?:etc|var|run|secrets|root|home)/[\w./-]*"
)
_RUN_OF_CHARACTERS = re.compile(r"[A-Za-z0-9]{12,}")
# Every name that the patterns above suspect has one of these in it.
_STEMS = re.compile("token|key|pass|pw|pat|auth|secret|cred|bearer|cookie|dsn|jwt|sas|sig|connection|webhook")

CERTAIN, POSSIBLE = "certain", "possible"


@lru_cache(maxsize=4096)
def suspicion(name: str) -> str:
    """CERTAIN, POSSIBLE (as for DATA_KEY or --token-mixer, where the value decides) or nothing."""
    words = "".join(f"{word.lower()} " for word in _WORD.findall(name[-200:]))
    if name in ("PWD", "OLDPWD") or _ABOUT_A_SECRET.search(words):
        return ""
    if _CERTAIN.search(words):
        return CERTAIN
    ends = [match.end() for match in _LIKELY.finditer(words)]
    # A bare "key" is a selector's, a toleration's or a sort function's.
    if len(words) in ends and name != "key" and not _ORDINARY_BEFORE.search(words):
        return CERTAIN
    return POSSIBLE if ends else ""


def may_name_a_secret(text: str) -> bool:
    return bool(_STEMS.search(text.lower()))


def hides_nothing(value: str) -> bool:
    return bool(_HIDES_NOTHING.fullmatch(value))


def is_secret(name: str, value: str) -> bool:
    level = suspicion(name)
    if not level or hides_nothing(value):
        return False
    looks_random = any(not run.isalpha() and not run.isdigit() for run in _RUN_OF_CHARACTERS.findall(value))
    return level == CERTAIN or looks_random
