"""Hides secrets in command lines, scripts, URLs and environments, and leaves ordinary settings readable.

A value is hidden for the name it is given or for its own shape. Every pattern runs in linear time, and masking
masked text changes nothing.
"""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Sequence

MASK = "***"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS_SECRET = re.compile(r"(?:pass(?:word|wd|phrase)|secret|credential|(?:api|access|private|account)key)s?$")
_SECRET_WORDS = frozenset(
    {"pass", "pw", "pwd", "pat", "auth", "authorization", "bearer", "cookie", "creds", "dsn", "jwt", "sas", "sig"}
    | {"signature", "webhook"}
)
# After one of these, "token" is a piece of text, "key" an index and "pass" a sweep over the data.
_ORDINARY_BEFORE = frozenset(
    "bos eos pad unk sep cls mask eot eod start end stop special image video audio class max min num per first last "  # noqa: SIM905
    "new next think input output label text prompt completion response question answer target source metric json "
    "sort group partition primary foreign cache object column data dataset split id index chat message messages "
    "public topology feature hash row state model forward backward single multi second one two use no".split()
)
# A name that ends in one of these says where a secret is or how it is used.
_ABOUT_A_SECRET = frozenset(
    "name names file path dir directory ref id ids type mode method provider length len size count limit budget "  # noqa: SIM905
    "ttl timeout expiry expiration seconds enabled env var field prefix format region namespace class policy "
    "level rate ratio prob dropout dim weight loss index column endpoint host port user username".split()
)
_NOT_A_SECRET = re.compile(r"(?i:true|false|yes|no|on|off|none|null)?|\$\w+|\$\{\w+\}|\$\(\w+\)|<\|?/?\w{1,16}\|?>")

_SHAPES = re.compile(
    r"(?<![A-Za-z0-9_-])(?:"
    r"(?:hf|api_org|gh[pousr]|github_pat|npm|wandb_v1|dckr_pat|gsk|r8|[sr]k_(?:live|test))_(?=\w*?[A-Z\d])"
    r"(?:[A-Za-z0-9]{1,30}_)?[A-Za-z0-9]{20}\w*"
    r"|(?:glpat|xox[a-z]|nvapi|pypi|sk|xai)-(?=[\w-]*?[A-Z\d])(?=[\w-]*?[A-Za-z0-9]{16})[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|dapi[0-9a-f]{32}|ya29\.[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
# In each of these, group 1 is the secret.
_PLACES = [
    re.compile(r"://([^\s/?#@:'\"]*:(?!\d+/)(?:(?!://)[^\s'\"]){0,256}?|[^\s/?#'\"]+)@(?=[^\s/@'\"]*(?:[\s/'\"]|$))"),
    re.compile(r"(?i)authorization[\"']?[ \t]*[:=][ \t]*\\?[\"']?(?:(?:basic|bearer|token|\w*key) +)?([^\s'\"\\]+)"),
    re.compile(r"\bBearer +([\w.~+/=-]{8,})"),
    re.compile(r"(?i)[\"'](?:set-)?cookie: *([^\n'\"]+)"),
    re.compile(r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"),
    re.compile(r"(?<!\S)(?:-u|--user|--proxy-user)[ =][\"']?[^\s:'\"]+:(?!//|\d+\s)([^\s'\"]+)"),
    re.compile(r"\bwandb +login +(?:--\S+ +){0,4}[\"']?(\w[\w-]{19,})"),
    re.compile(r"\b(?:login|sshpass|mysql\w{0,5}) (?:[^\n;&|]{0,200}? )?-p ?[\"']?([^\s'\"]+)"),
    re.compile(r"\bmc +(?:alias +set|config +host +add)(?: +\S+){3} +[\"']?([^\s'\"]+)"),
]
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?:[\w\s+/=\\:,]|-(?!-))*)")
# NAME=, NAME:, "NAME":, ["NAME"] =, --NAME and a space, or the same with a comma in a list of arguments.
_NAMED = re.compile(
    r"(?<![\w.-])(?:(?P<name>[\w.-]+)(?:\\?[\"']\]?)?(?P<sign>[ \t]*=(?!=)|:(?=[ \t\"'\\]))"
    r"|(?P<flag>--?[A-Za-z][\w.-]*|aws_\w+)(?:[\"'],\s*(?=[\"'][^-])|(?:[ \t]|\\\r?\n)+(?![\s\\-])))"
)
_VALUE = re.compile(
    r"[ \t]*(?:\\\"([^\"\\\n]*)|\"((?:[^\"\\\n]|\\.)*)|'([^'\n]*)|(\$\([^()\n]*\)|\$\{\w+\}|[^\s'\"\\][^\s'\"]*))"
)
_END_IN_QUERY = re.compile(r"[^\s&#'\"]*")


def is_secret_name(name: str) -> bool:
    """Whether a flag, variable or field of this name holds a secret: HF_TOKEN does, --max-tokens does not."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[-1] in _ABOUT_A_SECRET or name in ("PWD", "OLDPWD", "SSH_AUTH_SOCK"):
        return False
    if any(map(_ALWAYS_SECRET.search, words)) or words[-2:] == ["connection", "string"]:
        return True
    while len(words) > 1 and words[-1] in (
        "value",
        "string",
        "data",
        "b",
        "base",
        "json",
        "prod",
        "dev",
        "read",
        "write",
    ):
        words.pop()
    if words[-2:] in (["auth", "token"], ["access", "token"], ["api", "token"], ["api", "key"], ["api", "keys"]):
        return True
    if words[-2:] == ["webhook", "url"]:
        return True
    is_named_so = words[-1] in _SECRET_WORDS or words[-1].endswith("token") or words[-1] in ("key", "authkey")
    return is_named_so and not _ORDINARY_BEFORE.intersection(words[-2:-1])


def is_secret(name: str, value: str) -> bool:
    """Switches and references to variables hide nothing, whatever they are called."""
    return is_secret_name(name) and not _NOT_A_SECRET.fullmatch(value)


def secret_spans(text: str) -> list[tuple[int, int]]:
    spans = [match.span() for match in _SHAPES.finditer(text)]
    for place in _PLACES:
        spans += [match.span(1) for match in place.finditer(text) if not _is_reference(match[1])]
    spans += [match.span(1) for match in _PRIVATE_KEY.finditer(text)]
    return [*spans, *_named_values(text)]


def _is_reference(value: str) -> bool:
    return value == "git" or bool(_NOT_A_SECRET.fullmatch(value.rpartition(":")[2] or value))


def _named_values(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for match in _NAMED.finditer(text):
        name = match["name"] or match["flag"]
        if match.start() < done or not is_secret_name(name) or name.lower().endswith("authorization"):
            continue
        if match["sign"] == "=" and text[match.start() - 1 : match.start()] in ("?", "&"):
            value = _END_IN_QUERY.match(text, match.end())
        elif name == "key":  # Selectors, tolerations and sort functions.
            continue
        else:
            value = _VALUE.match(text, match.end())
        if value:
            start, done = value.span(value.lastindex or 0)
            if value.lastindex == 4 and not value[4].startswith("$"):
                done = start + len(value[4].rstrip(";,)]}\\"))
            if not _NOT_A_SECRET.fullmatch(text[start:done]) and not text.startswith("$(", start):
                yield start, done


def mask_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Keeps line breaks and indentation, so that the lines of the result are those of `text`."""
    pieces, done = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += [text[done:start], re.sub(r"\S(?:[^\r\n]*\S)?", MASK, text[start:end])]
        elif end > done:
            pieces.append(re.sub(r"(?<=\n)([ \t]*)[^\r\n]+|[^\r\n]+", _mask_later_line, text[done:end]))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _mask_later_line(line: re.Match[str]) -> str:
    return "" if line[1] is None else line[1] + MASK


def mask_text(text: str) -> str:
    return mask_spans(text, secret_spans(text))


def hides_next_word(argument: str) -> bool:
    return bool(re.fullmatch(r"--?[A-Za-z][\w.-]*|aws_\w+", argument)) and is_secret_name(argument)


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    masked = []
    for index, argument in enumerate(arguments):
        name, equals, value = argument.partition("=")
        if index and hides_next_word(arguments[index - 1]) and not argument.startswith("--"):
            masked.append(argument if _NOT_A_SECRET.fullmatch(argument) else MASK)
        elif equals and re.fullmatch(r"-[\w.-]+", name) and is_secret(name, value):
            masked.append(f"{name}={MASK}")
        else:
            masked.append(mask_text(argument))
    # Some secrets are known only by the words before them, as in `docker login -p SECRET`.
    words = [re.sub(r"\s", "\0", argument) for argument in masked]
    for index, word in enumerate(_mask_places(" ".join(words)).split(" ") if words else ()):
        if word != words[index] and "\0" not in words[index]:
            masked[index] = word
    return masked


def _mask_places(line: str) -> str:
    matches = [match for place in _PLACES for match in place.finditer(line)]
    return mask_spans(line, [match.span(1) for match in matches if " " not in match[1] and not _is_reference(match[1])])


def mask_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name, value) else mask_text(value) for name, value in environment.items()}
