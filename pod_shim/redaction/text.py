"""Masks secrets in command lines, scripts, messages and logs: a value is masked for its name, place or shape."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping, Sequence

from pod_shim.redaction.harmless import has_long_run, looks_random
from pod_shim.redaction.suspicion import (
    CERTAIN,
    ends_like_a_secret,
    hides_nothing,
    is_secret,
    may_name_a_secret,
    suspicion,
)

MASK = "***"

_SHAPES = (
    r"(?<![\w-])(?:"
    r"(?:hf|api_org|gh[pousr]|github_pat|npm|wandb_v1|dckr_pat|gsk|r8|[sr]k_(?:live|test))_"
    r"(?:[A-Za-z0-9]{1,30}_)?[A-Za-z0-9]{20}\w*"
    r"|(?:glpat|xox[a-z]|nvapi|pypi|sk|xai)-(?=[\w-]*?[A-Za-z0-9]{16})[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|dapi[0-9a-f]{32}|ya29\.[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:bot)?\d{6,12}:AA[\w-]{30,})"
)
# Words that rule a pattern in, which spares most text the search, and the pattern. Its group 1 is the secret.
# Before the @ of Azure's wasbs and abfss stands a container.
_URL_CREDENTIALS = [
    (["@"], r"://((?!\d+/)[^\s/?#@:'\"]*:(?!\d+/)(?:(?!://)[^\s'\"]){0,256}?)@(?=[^\s/@'\"]*(?:[\s/'\"]|$))"),
    (["@"], r"(?<!wasbs)(?<!wasb)(?<!abfss)(?<!abfs)(?<!ssh)(?<!hf)://([^\s/?#'\"]+)@"),
]
_PLACES = [
    *_URL_CREDENTIALS,
    # Connection strings with no scheme, as Go's drivers and Oracle's take them.
    (["@"], r"(?<![^\s='\"])(?!mailto:)[\w.-]{1,64}:(?!//)([^\s'\"@]{1,200})@(?!sha256:)\w"),
    (["%40"], r"(?i)%3A%2F%2F((?:[\w.~-]|%(?!2F|40)\w\w){1,256})%40"),  # A URL within a URL.
    (["jsessionid"], r"(?i);jsessionid=([^\s/?'\"]+)"),
    (["jdbc:oracle", "sqlplus"], r"(?:jdbc:oracle:\w{1,8}:|\bsqlplus +)[\w$#]{1,64}/([^\s'\"@]{1,200})@"),
    (
        ["authorization"],
        r"(?i)authorization\\?[\"']?[ \t]*[:=][ \t]*\\?[\"']?(?:(?:basic|bearer|token|(?:api)?key) +)?([^\s'\"\\]+)",
    ),
    (["bearer"], r"\bBearer +([\w.~+/=-]{8,})"),
    (["cookie"], r"(?i)[\"'](?:set-)?cookie: *([^\n'\"]+)"),
    (["hooks"], r"(?:hooks\.\w{1,20}\.com/(?:services|hooks)|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"),
    (["-u", "-proxy-user"], r"(?<!\S)(?:-u|--user|--proxy-user)[ =][\"']?(?!\d+:)[^\s:'\"]+:(?!//)([^\s'\"]+)"),
    (["curl"], r"\bcurl (?:[^\n;&|]{0,200}? )?-u[\"']?[^\s:'\"]+:([^\s'\"]+)"),
    (["curl"], r"\bcurl (?:[^\n;&|]{0,200}? )?-b +[\"']?[\w.-]{1,64}=([^\s'\"]+)"),
    (["zip", "sqlcmd"], r"(?<![\w.-])(?:zip|unzip|sqlcmd) (?:[^\n;&|]{0,200}? )?-P +[\"']?([^\s'\"]+)"),
    (["7z"], r"(?<![\w.-])7z[ar]? (?:[^\n;&|]{0,200}? )?-p[\"']?([^\s'\"]+)"),
    (["openssl"], r"\bopenssl (?:[^\n;&|]{0,200}? )?-[kK] +[\"']?([^\s'\"]+)"),
    (["smbclient"], r"\bsmbclient (?:[^\n;&|]{0,200}? )?-U ?[\"']?[^\s%'\"]{1,100}%([^\s'\"]+)"),
    (["wandb", "vault"], r"\b(?:wandb|vault) +login +(?:--\S{1,200} +){0,4}[\"']?(\w[\w.-]{19,})"),
    (["login", "sshpass", "mysql"], r"\b(?:login|sshpass|mysql\w{0,5}) (?:[^\n;&|]{0,200}? )?-p ?[\"']?([^\s'\"]+)"),
    (["redis-cli"], r"\bredis-cli (?:[^\n;&|]{0,200}? )?-a +[\"']?([^\s'\"]+)"),
    (["password"], r"\blogin\s+\S{1,200}\s+password +([^\s'\"\\]+)"),  # A .netrc.
    (["login"], r"\blogin\((?:key *= *)?\\?[\"']([^\s'\"\\]+)\\?[\"']\)"),
    (["echo"], r"\becho +(?:-n +)?[\"']?([^\s'\"|]+)[\"']? *\|[^\n|;]{0,200}?(?:-stdin|--with-token)"),
    (["mc"], r"\bmc +(?:alias +set|config +host +add)(?: +\S+){3} +[\"']?([^\s'\"]+)"),
]
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----((?:[\w\s+/=\\:,]|-(?!-))*)"
_FLAG = r"--?[A-Za-z][\w.-]*|aws_\w+"
# Each way to name a value. The value starts where the match ends.
_NAMED = (
    r"(?<![\w.-])(?:"
    r"name\\?[\"']?: *\\?[\"']?(?P<variable>[\w.-]+)\\?[\"']?,?\s*\\?[\"']?value\\?[\"']?:[ \t]*"
    r"|(?P<assigned>[\w.-]+)(?:\\?[\"']\]?)?(?:=|[ \t]+=(?!=)[ \t]*)(?!=)"
    r"|(?P<field>[\w.-]+)(?:\\?[\"']:[ \t]*|:[ \t]+)"
    r"|(?<=[\"'])(?P<header>[\w-]+):(?!//)"
    r"|(?<![/:$])(?<!\$\{)(?P<packed>[\w.-]+):(?!//|:|\d{1,5}\b)"
    r"|(?<=[\"'])(?P<listed>-[\w.-]+|[A-Z][A-Z0-9_]+)[\"'],\s*(?=[\"'][^-])"
    rf"|(?P<item>{_FLAG})[\"']?[ \t]*\r?\n[ \t]*- +(?!-)"
    rf"|(?P<flag>{_FLAG})(?:[ \t]|\\\r?\n)+(?![\s\\-]))"
)
_VALUE = (
    r"\\\"([^\"\\\n]*)|\"((?:[^\"\\]|\\[\s\S])*)\"|'([^']*)'|[\"']([^\n]*)"
    r"|(\$\([^()\n]*\)|(?:\\ |[^\s'\"])+)"
)
_VALUE_IN_QUERY = r"([^\s&#'\"]*)"
_REST_OF_LINE = r"([^\r\n]*)"
_QUERY_FIELD = r"[?&]([\w.%-]{1,100})=([^\s&#'\"]+)"
_BARE_QUERY = r"\?([\w.~-]{16,})(?![^\s&#'\"])"
_LONG_WORD_AFTER_ANOTHER = r"(?<![\w.-])([\w.-]{1,100})[ />](?=(\w[\w+=.-]{15,}))"
_WEB_PATH = r"https?://[^\s/'\"]*(/[^\s'\"?]*)"
_ASSIGNMENT = r"(?<![\w.-])([A-Z][A-Z\d_]+)=[\"']?([\w+=-][\w+/=.:-]*)"


def secret_spans(text: str) -> list[tuple[int, int]]:
    spans = [*shaped_values(text), *_placed_values(text), *named_values(text), *query_values(text)]
    if "-----BEGIN" in text:
        spans += [match.span(1) for match in re.finditer(_PRIVATE_KEY, text)]
    return [*spans, *_keys_in_web_addresses(text), *_random_variables(text), *_introduced_keys(text)]


def shaped_values(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(_SHAPES, text)] if has_long_run(text) else []


def url_credentials(text: str) -> Iterator[tuple[int, int]]:
    return _placed_values(text, _URL_CREDENTIALS)


def query_values(text: str) -> Iterator[tuple[int, int]]:
    """Services put keys in a query under any name, such as `code`."""
    if "?" not in text:
        return
    for field in re.finditer(_QUERY_FIELD, text):
        name, value = field.groups()
        is_key = name in ("key", "code") and not hides_nothing(value)
        if is_key or is_secret(name, value) or looks_random(value):
            yield field.span(2)
    yield from (query.span(1) for query in re.finditer(_BARE_QUERY, text) if looks_random(query[1]))


def _introduced_keys(text: str) -> Iterator[tuple[int, int]]:
    """Any random word after one that names a secret: /token/KEY, `config set password KEY`, <secret>KEY."""
    if not (has_long_run(text) and may_name_a_secret(text)):
        return
    for pair in re.finditer(_LONG_WORD_AFTER_ANOTHER, text):
        if (suspicion(pair[1]) == CERTAIN or pair[1] in ("webhook", "webhooks")) and looks_random(pair[2]):
            yield pair.span(2)


def _keys_in_web_addresses(text: str) -> Iterator[tuple[int, int]]:
    """A revision or a digest is in one case, and stays."""
    if "://" not in text or not has_long_run(text):
        return
    for address in re.finditer(_WEB_PATH, text):
        for run in re.finditer(r"[A-Za-z\d]{14,}", address[1]):
            if run[0] not in (run[0].lower(), run[0].upper()) and looks_random(run[0]):
                yield address.start(1) + run.start(), address.start(1) + run.end()


def _random_variables(text: str) -> Iterator[tuple[int, int]]:
    """What a script sets is no more plainly harmless than what its container is given."""
    if "=" not in text or text.islower():
        return
    for assignment in re.finditer(_ASSIGNMENT, text):
        name, value = assignment.groups()
        if (ends_like_a_secret(name) and not hides_nothing(value)) or ("://" not in value and looks_random(value)):
            yield assignment.span(2)


def _placed_values(text: str, places: Sequence[tuple[list[str], str]] = _PLACES) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for words, place in places:
        if not any(word in lowered for word in words):
            continue
        for match in re.finditer(place, text):
            if not hides_nothing(match[1].partition(":")[2] or match[1]):
                yield match.span(1)


def named_values(text: str) -> Iterator[tuple[int, int]]:
    if not _has_a_suspect_name(text):
        return
    done = 0
    for match in re.finditer(_NAMED, text):
        name = match[match.lastgroup or 0]
        if match.start() < done or not suspicion(name) or name.lower().endswith("authorization"):
            continue
        start, end = _value_after(match)
        if is_secret(name, text[start:end]):
            done = end
            yield start, end


def _has_a_suspect_name(text: str) -> bool:
    """A training's log says "tokens/s" on every line, and has few different words."""
    return may_name_a_secret(text) and any(map(suspicion, set(re.findall(r"[A-Za-z_.-][\w.-]*", text))))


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
    value = re.compile(pattern).match(text, start, len(text) if suspicion(match[form]) == CERTAIN else start + 300)
    if not value:
        return start, start
    start, end = value.span(value.lastindex or 0)
    is_bare_word = pattern is _VALUE and value[5] and not value[5].startswith("$")
    return start, start + len(value[5].rstrip(";,)]}\\")) if is_bare_word else end


def spans_of(values: Iterable[str], text: str) -> list[tuple[int, int]]:
    return [match.span() for value in values for match in re.finditer(re.escape(value), text)]


def merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """In order, and with those that touch joined."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def mask_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Keeps line breaks and indentation, so that the lines of the result are those of `text`."""
    pieces, done = [], 0
    for start, end in merged(spans):
        pieces += [text[done:start], re.sub(r"\S[^\r\n]*", MASK, text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


def mask_text(text: str) -> str:
    return mask_spans(text, secret_spans(text))


def mask_fields(fields: Mapping[str, str]) -> dict[str, str]:
    """Such as labels."""
    return {name: MASK if is_secret(name, value) else mask_text(value) for name, value in fields.items()}


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    masked = [_mask_argument(argument, previous) for previous, argument in zip(["", *arguments], arguments)]
    # Some secrets are known only by the words before them, as in `docker login -p SECRET`.
    words = ["word" if re.search(r"\s", argument) else argument for argument in masked]
    line = " ".join(words)
    spans = [*_placed_values(line), *_introduced_keys(line)]
    in_place = mask_spans(line, [(start, end) for start, end in spans if " " not in line[start:end]])
    return [mine if word == after else after for mine, word, after in zip(masked, words, in_place.split(" "))]


def _mask_argument(argument: str, previous: str) -> str:
    if is_secret(previous, argument) and re.fullmatch(_FLAG, previous) and not argument.startswith("--"):
        return MASK
    name, _, value = argument.partition("=")
    if is_secret(name, value) and re.fullmatch(r"[\w.+-]+", name):
        is_script = re.fullmatch(r"-[a-z]*c[a-z]?", previous) or "\n" in argument
        if not is_script:
            return f"{name}={MASK}"
    return mask_text(argument)
