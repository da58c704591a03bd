"""Hides secrets in command lines, scripts, URLs and environments, and leaves ordinary settings readable.

A value is hidden for its name, its place or its own shape. Every pattern runs in linear time.
"""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Sequence

from pod_shim.secret_names import CERTAIN, hides_nothing, is_secret, may_name_a_secret, suspicion

MASK = "***"

_SHAPES = re.compile(
    r"(?<![\w-])(?:"
    r"(?:hf|api_org|gh[pousr]|github_pat|npm|wandb_v1|dckr_pat|gsk|r8|[sr]k_(?:live|test))_"
    r"(?:[A-Za-z0-9]{1,30}_)?[A-Za-z0-9]{20}\w*"
    r"|(?:glpat|xox[a-z]|nvapi|pypi|sk|xai)-(?=[\w-]*?[A-Za-z0-9]{16})[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|dapi[0-9a-f]{32}|ya29\.[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
# Words that rule a pattern in, which spares most text the search, and the pattern. Its group 1 is the secret.
_PLACES = [
    # A URL's user and password. Before the @ of Azure's wasbs and abfss stands a container.
    (["://"], r"://((?!\d+/)[^\s/?#@:'\"]*:(?!\d+/)(?:(?!://)[^\s'\"]){0,256}?)@(?=[^\s/@'\"]*(?:[\s/'\"]|$))"),
    (["://"], r"(?<!wasbs)(?<!wasb)(?<!abfss)(?<!abfs)(?<!ssh)://([^\s/?#'\"]+)@"),
    (
        ["authorization"],
        r"(?i)authorization\\?[\"']?[ \t]*[:=][ \t]*\\?[\"']?(?:(?:basic|bearer|token|(?:api)?key) +)?([^\s'\"\\]+)",
    ),
    (["bearer"], r"\bBearer +([\w.~+/=-]{8,})"),
    (["cookie"], r"(?i)[\"'](?:set-)?cookie: *([^\n'\"]+)"),
    (["hooks"], r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"),
    (["-u", "-proxy-user"], r"(?<!\S)(?:-u|--user|--proxy-user)[ =][\"']?(?!\d+:)[^\s:'\"]+:(?!//)([^\s'\"]+)"),
    (["wandb"], r"\bwandb +login +(?:--\S{1,200} +){0,4}[\"']?(\w[\w-]{19,})"),
    (["login", "sshpass", "mysql"], r"\b(?:login|sshpass|mysql\w{0,5}) (?:[^\n;&|]{0,200}? )?-p ?[\"']?([^\s'\"]+)"),
    (["redis-cli"], r"\bredis-cli (?:[^\n;&|]{0,200}? )?-a +[\"']?([^\s'\"]+)"),
    (["password"], r"\blogin\s+\S{1,200}\s+password +([^\s'\"\\]+)"),  # A .netrc.
    (["login"], r"\blogin\((?:key *= *)?\\?[\"']([^\s'\"\\]+)\\?[\"']\)"),
    (["echo"], r"\becho +(?:-n +)?[\"']?([^\s'\"|]+)[\"']? *\|[^\n|;]{0,200}?(?:-stdin|--with-token)"),
    (["mc"], r"\bmc +(?:alias +set|config +host +add)(?: +\S+){3} +[\"']?([^\s'\"]+)"),
]
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?:[\w\s+/=\\:,]|-(?!-))*)")
_FLAG = r"--?[A-Za-z][\w.-]*|aws_\w+"
# Each way to name a value. The value starts where the match ends.
_NAMED = re.compile(
    r"(?<![\w.-])(?:"
    r"name\\?[\"']?: *\\?[\"']?(?P<variable>[\w.-]+)\\?[\"']?,?\s*\\?[\"']?value\\?[\"']?:[ \t]*"
    r"|(?P<assigned>[\w.-]+)(?:\\?[\"']\]?)?(?:=|[ \t]+=(?!=)[ \t]*)(?!=)"
    r"|(?P<field>[\w.-]+)(?:\\?[\"']:[ \t]*|:[ \t]+)"
    r"|(?<=[\"'])(?P<header>[\w-]+):(?!//)"
    r"|(?<=[\"'])(?P<listed>-[\w.-]+|[A-Z][A-Z0-9_]+)[\"'],\s*(?=[\"'][^-])"
    rf"|(?P<item>{_FLAG})[\"']?[ \t]*\r?\n[ \t]*- +(?!-)"
    rf"|(?P<flag>{_FLAG})(?:[ \t]|\\\r?\n)+(?![\s\\-]))"
)
_VALUE = re.compile(
    r"\\\"([^\"\\\n]*)|\"((?:[^\"\\]|\\[\s\S])*)\"|'([^']*)'|[\"']([^\n]*)"
    r"|(\$\([^()\n]*\)|(?:\\ |[^\s'\"])+)"
)
_VALUE_IN_QUERY = re.compile(r"([^\s&#'\"]*)")
_REST_OF_LINE = re.compile(r"([^\r\n]*)")


def secret_spans(text: str) -> list[tuple[int, int]]:
    shapes = [match.span() for match in _SHAPES.finditer(text)]
    keys = [match.span(1) for match in _PRIVATE_KEY.finditer(text)]
    return [*shapes, *keys, *_placed_values(text), *_named_values(text)]


def _placed_values(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for words, place in _PLACES:
        for match in re.finditer(place, text) if any(map(lowered.__contains__, words)) else ():
            if not hides_nothing(match[1].partition(":")[2] or match[1]):
                yield match.span(1)


def _named_values(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for match in _NAMED.finditer(text) if may_name_a_secret(text) else ():
        name = match[match.lastgroup or 0]
        if match.start() < done or not suspicion(name) or name.lower().endswith("authorization"):
            continue
        start, end = _value_after(match)
        is_in_query = text[match.start() - 1 : match.start()] in ("?", "&")
        if is_secret(name.upper() if is_in_query and name == "key" else name, text[start:end]):
            done = end
            yield start, end


def _value_after(match: re.Match[str]) -> tuple[int, int]:
    text, start, form = match.string, match.end(), match.lastgroup or ""
    before = text[max(match.start() - 80, 0) : match.start()]
    if before.endswith(("'", '"')) and text[match.end(form) : start + 1] in (f"={before[-1]}", f":{before[-1]}"):
        return start, start  # That quote ends a string, as in "token=" + token.
    pattern = _VALUE
    if form == "assigned" and before.endswith(("?", "&")):
        pattern = _VALUE_IN_QUERY
    elif form in ("field", "variable") and not before.rpartition("\n")[2].strip(" -"):
        pattern = _VALUE if text.startswith(("'", '"'), start) else _REST_OF_LINE
    # A value that may turn out ordinary is searched again, so it must be short.
    value = pattern.match(text, start, len(text) if suspicion(match[form]) == CERTAIN else start + 300)
    if not value:
        return start, start
    start, end = value.span(value.lastindex or 0)
    is_bare_word = pattern is _VALUE and value[5] and not value[5].startswith("$")
    return start, start + len(value[5].rstrip(";,)]}\\")) if is_bare_word else end


def mask_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Keeps line breaks and indentation, so that the lines of the result are those of `text`."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    pieces, done = [], 0
    for start, end in merged:
        pieces += [text[done:start], re.sub(r"\S[^\r\n]*", MASK, text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


def mask_text(text: str) -> str:
    return mask_spans(text, secret_spans(text))


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    masked = [_mask_argument(argument, previous) for previous, argument in zip(["", *arguments], arguments)]
    # Some secrets are known only by the words before them, as in `docker login -p SECRET`.
    words = ["word" if re.search(r"\s", argument) else argument for argument in masked]
    line = " ".join(words)
    in_place = mask_spans(line, [span for span in _placed_values(line) if " " not in line[span[0] : span[1]]])
    return [mine if word == after else after for mine, word, after in zip(masked, words, in_place.split(" "))]


def _mask_argument(argument: str, previous: str) -> str:
    if re.fullmatch(_FLAG, previous) and not argument.startswith("--") and is_secret(previous, argument):
        return MASK
    name, _, value = argument.partition("=")
    is_script = re.fullmatch(r"-[a-z]*c[a-z]?", previous) or "\n" in argument
    if not is_script and re.fullmatch(r"[\w.+-]+", name) and is_secret(name, value):
        return f"{name}={MASK}"
    return mask_text(argument)


def mask_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name, value) else mask_text(value) for name, value in environment.items()}
