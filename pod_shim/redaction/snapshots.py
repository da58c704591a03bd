"""Masks the text of a script or a configuration file, or refuses it.

Text is what comments and string literals hold, and the whole of any file that is not code. In it, a value is masked
for its name or place, and any word for looking random. Code outside it only refers to secrets.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Collection, Iterator, Tuple

from pod_shim.redaction.files import is_secret_file, is_secret_folder, looks_like_credentials
from pod_shim.redaction.harmless import is_all_words, looks_random
from pod_shim.redaction.suspicion import CERTAIN, ends_like_a_secret, hides_nothing, suspicion
from pod_shim.redaction.text import mask_spans, merged, secret_spans, shaped_values, url_credentials
from pod_shim.redaction.variables import Secrets

Span = Tuple[int, int]

SHORTEST_MASKED = 16  # The file's hash is stored too, and would confirm a guess at anything shorter.

# A literal that is never closed ends with its line or its file, so nothing is searched twice.
_STRING = (
    r'"""((?:[^"\\]|\\[\s\S]?|"(?!""))*)(?:""")?|' r"'''((?:[^'\\]|\\[\s\S]?|'(?!''))*)(?:''')?"
    r'|"((?:[^"\\\n]|\\[\s\S]?)*)"?|' r"'((?:[^'\\\n]|\\[\s\S]?|'')*)'?"
)  # fmt: skip
_TEXT_IN_PYTHON = rf"#(.*)|{_STRING}"
_TEXT_IN_C = rf'//(.*)|/\*([\s\S]*?)(?:\*/|\Z)|R"\w{{0,16}}\(([\s\S]*?)(?:\)\w{{0,16}}"|\Z)|{_STRING}'
_TEXT_BY_SUFFIX = {
    **dict.fromkeys((".py", ".pyi", ".pyx"), _TEXT_IN_PYTHON),
    **dict.fromkeys((".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".cuh"), _TEXT_IN_C),
}
# These have too many forms of string to tell them from code, so all of them is text.
_OTHER_CODE = (".r", ".jl", ".js", ".ts", ".go", ".rs", ".java", ".scala", ".lua")
_STATEMENT = (
    r"(?<![\w-])(?P<name>[\w-]+)[\"']?(?:\[\d{0,9}\]|\])?"
    r"(?P<operator>(?:: ?[\w.\[\]|& ]{1,60}?)?[ \t]{0,40}(?:[:=!]?=|<<?-)|:|(?<=[\"']),| +(?=[\"'])|\()"
)
_EXPRESSION = rf"(?<!\w)[bfruBFRU]{{0,2}}(?:{_STRING})|#.*|\\\n|[][(){{}},;\n]"
_LONGEST_EXPRESSION = 2000
_SETTING = r"(?m)^([ \t]*(?:- +)?)[\"']?([\w.-]+)[\"']?[ \t]*(:(?!\S)|=)[ \t]*(.*)"
_NESTED_VALUE = r"(?m)^[ \t]*(?:- +)?(?:[\"']?([\w.-]+)[\"']?:(?!\S)[ \t]*)?(.*)"
_BARE_ITEM = r"[\[,] ?([^\s\"',:\[\]{}][^\"',:\[\]{}]*)(?=[,\]])"
_SECTION = r"(?m)^\[([\w.-]+)\].*((?:\n(?!\[).*)*)"
_SCALAR = r"(?:[&!]\S* +){0,2}(?:\"((?:[^\"\\]|\\[\s\S])*)\"|'((?:[^']|'')*)'|(?!#)((?:\S|[ \t]+(?=[^\s#]))*))"
# Group 1 names group 2.
_PAIRS = (
    r"\$\{(?:oc\.env:|env:)?(\w{1,80})(?::?[-=]|, ?)[\"']?([^{}\"'\n]*)[\"']?\}",
    r"<([\w.-]{1,80})>([^<>\n]+)</",
    r"(?m)^(?:ENV|setenv) +(\w+) +([^\s\"'=]+)",
    r"(?m)^[ \t]*([a-z_]{0,40}(?:password|requirepass)) +([^\s\"'=:]+);?$",
    r"(?i)\b(identified) by +'([^'\n]*)'",
    r"(?i)\b(password) is:? +([^\W\d]*[\d!@#$%]\S*)",
)

_OF_PASSWORDS = r"(?i)pass(?:w|phrase)|pw|secret|cred|(?:api|access|private|account|auth|bearer)[_-]?(?:key|token)"
_AMBIGUOUS_NAME = r"(?i)(?:key|token|pat|sig|signature)$"
_OF_SERVICES = r"(?i)sign(?!ature)|crypt|master|licen[cs]e|ssh|hmac|session|wandb|hf|hub|git|slack|bot|ai_|^token$"
_FIELD = r"\$?\{\{? ?[\w.]+(?:[\[(][^{}\n]{0,80})?(?:[!:][\w.:<>?]{0,40})? ?\}\}?|\{\}|\$[A-Z_]+|%(?:\(\w+\))?[sdr]"
_STANDS_FOR_A_VALUE = (
    r"[\s*.,:|>+\\`(){}\[\]-]*|\W{1,3}|\$?\{\{[^{}]*\}\}|\$\{[^{}]*\}|\$\{?[A-Z_]+:?|<[^<>]{1,40}>|\[/?[A-Z_]+\]|EMPTY"
    r"|(?i:(?:\w{1,4}[_-])?(?:x{3,}|\.\.\.)|your[a-z _-]*|str|bool|int|optional)"
    r"|[A-Z\d_]+_(?:TOKEN|KEY|PASSWORD|SECRET)|(?:args|self|cfg|config|opts?|settings)\.[\w.]+"
    r"|[a-z_]+(?:\.[a-z_]+)+[(\[].*|[a-z_]+[(\[]|\{[a-z_.]+[(\[]?|~/[\w./-]+|[\w./-]+\.(?:txt|json|pem|ya?ml)"
)
_SENTENCE = r"[A-Za-z`(][A-Za-z`'_-]*[,.]? .*"
_OF_SENTENCES = r"(?i)\b(?:the|an?|to|of|for|if|is|or|and|in|with|when|not|be|use[ds]?)\b"

# Escapes, ranges of a pattern, conversions and constants in other bases.
_NOTATION = (
    r"\\(?:x\w\w|u\w{4}|U\w{8}|.)|(?:a-[zf]|A-[ZF]|0-9){2,}|(?<![A-Za-z\d])%[\d.]{0,5}[A-Za-z](?![A-Za-z\d])"
    r"|\b0x[\da-fA-F]{1,16}[uUlL]*\b|\b0b[01]+\b"
)
_REVISION = r"(?:revision|commit|/blob|/tree)[\"'`:=/ ]{1,5}([\da-f]{7,40})\b"
_RUN = r"[A-Za-z\d_+/.~-]{8,}=*"
_WITH_SYMBOLS = r"(?m)(?:^|(?<=[\s\"'=]))[^\s\"'=]{8,}(?=[\"']|$)"
_PIECE = r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+"


def masked_snapshot(name: str, content: bytes, secrets: Secrets) -> str | None:
    """The file's lines with every secret masked. None if it is no text, is data or credentials, or has a short one."""
    path = b"/" + os.fsencode(name)
    if name.lower().endswith(".ipynb") or is_secret_folder(path) or is_secret_file(path):
        return None
    if looks_like_credentials(path) or b"\0" in content:
        return None
    try:
        text = content.decode("utf-8").lstrip("\ufeff")
    except UnicodeDecodeError:
        return None
    text = re.sub(r"\r\n?", "\n", text)
    suffix = os.path.splitext(name)[1].lower()
    spans = _secrets_in(text, suffix, secrets)
    if not spans:
        return text
    if any(_is_short(text, span) for span in spans):
        return None
    masked = mask_spans(text, spans)
    # What is found beside a mask may be the rest of its secret.
    return None if _secrets_in(masked, suffix, secrets) else masked


def _is_short(text: str, span: Span) -> bool:
    value = " ".join(text[span[0] : span[1]].split())
    if text.startswith("@", span[1]):  # The user of an address is easily guessed.
        value = value.partition(":")[2] or value
    return len(value) < SHORTEST_MASKED


def _secrets_in(source: str, suffix: str, secrets: Secrets) -> list[Span]:
    text = source
    names: set[str] = set()
    spans = [*secrets.copy_spans(source), *shaped_values(source)]
    if suffix in _TEXT_BY_SUFFIX:
        text, names = _text_and_names(source, _TEXT_BY_SUFFIX[suffix])
        spans += _literals_under_names(source, skipped=text)
    elif suffix in _OTHER_CODE:
        names = set(re.findall(r"(?<!\w)(\w+)(?: *(?:=|<-)|[,)] *[\w{])", re.sub(_STRING, "", source)))
    else:
        spans += [*_settings(source), *_sections(source)]
    spans += [*_literals_under_names(text), *_pairs(text), *_placed(text, names)]
    spans += _random_words(text, names.union(re.findall(_REVISION, source)))
    return merged(span for span in spans if source[span[0] : span[1]].strip("* \t\n"))


def _text_and_names(source: str, pattern: str) -> tuple[str, set[str]]:
    """Comments and literals where they stand, with line breaks in place of the code, and the code's names."""
    text, code, done = [], [], 0
    for match in re.finditer(pattern, source):
        start, end = match.span(match.lastindex or 0)
        text += ["\n" * (start - done), source[start:end]]
        code.append(source[done:start])
        done = end
    return "".join(text).ljust(len(source), "\n"), set(re.findall(r"[^\W\d]\w*", " ".join([*code, source[done:]])))


def _is_secret_name(name: str) -> bool:
    return suspicion(name) == CERTAIN or (name.isupper() and ends_like_a_secret(name))


def _is_ambiguous(name: str) -> bool:
    """In training code, most keys are a dictionary's and most tokens a vocabulary's."""
    return bool(re.search(_AMBIGUOUS_NAME, name)) and not re.search(_OF_PASSWORDS, name)


def _is_innocent(name: str, value: str) -> bool:
    """Whether a value under a secret-looking name is a reference, a template or a setting. It may yet be random."""
    if hides_nothing(value) or re.fullmatch(_STANDS_FOR_A_VALUE, value):
        return True
    rest, fields = re.subn(_FIELD, " ", value)
    if fields and is_all_words(rest) and not re.search(r"\d", rest):
        return True
    if not _is_ambiguous(name) or (re.search(_OF_SERVICES, name) and len(value) > 3):
        return False
    is_notation = re.fullmatch(r"-?\d{1,6}|.{1,3}|<.*>\s*|\[.*\]|.*\\.*", value)
    return bool(is_notation or (re.fullmatch(r"[A-Z]?[a-z_./ ]+|[A-Z_]+", value) and is_all_words(value)))


def _literals_under_names(source: str, skipped: str = "") -> Iterator[Span]:
    """Assigned, compared, or given as a default. `skipped` is the source's text, which is searched by itself."""
    done = 0
    for match in re.finditer(_STATEMENT, source):
        if match.start() < done or (skipped and skipped[match.end() - 1] != "\n"):
            continue
        if _introduces_a_secret(match):
            values, done = _expression(source, match.end(), is_in_call=match["operator"] in (",", "("))
            yield from ((start, end) for start, end in values if not _is_innocent(match["name"], source[start:end]))


def _introduces_a_secret(statement: re.Match[str]) -> bool:
    name, operator = statement["name"], statement["operator"].strip()
    if operator == "(":
        return name == "login" or name.endswith(("BasicAuth", "set_password"))
    if not _is_secret_name(name):
        return False
    if operator == ",":  # An option or a look-up, which may have a default.
        before = statement.string[max(statement.start() - 60, 0) : statement.start()]
        return name.startswith("--") or bool(re.search(r"(?:env|get|setdefault)\(\s*[\"']$", before))
    if not operator:  # A macro, or SQL.
        return name.isupper() or name == "password"
    return operator not in ("==", "!=") or not _is_ambiguous(name)


def _expression(source: str, start: int, is_in_call: bool) -> tuple[list[Span], int]:
    """The literals that may become its value, and where it ends."""
    values, depth = [], 0
    for token in re.compile(_EXPRESSION).finditer(source, start):
        if token.lastindex:
            before = source[max(token.start() - 60, start) : token.start()]
            is_label = re.match(r":|=| (?:not )?in ", source[token.end() : token.end() + 8])
            if not is_label and _is_value(before, token[token.lastindex]):
                values.append(token.span(token.lastindex))
        elif token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        is_last = not depth and (token[0] == ";" or (token[0] in ",\n" and not is_in_call))
        if is_last or depth < 0 or token.start() > start + _LONGEST_EXPRESSION:
            return values, token.end()
    return values, len(source)


def _is_value(before: str, literal: str) -> bool:
    """Not what is looked up or compared, nor a help text."""
    keyword = re.search(r"(?<!\w)(\w+)[\"']? ?[:=]\s*\(?\s*$", before)
    if keyword:
        return keyword[1] not in ("help", "description", "action", "dest", "metavar") and _may_hold_one(keyword[1])
    if re.search(r"[\w)\]][(\[]\s*$", before):
        return not re.search(r"(?:\[|env|get\w*|pop|open|Path|input|read\w*|split|strip)\(?\s*$", before)
    is_prose = " " in literal and re.search(r"[\"']\s+$", before) and re.search(_OF_SENTENCES, literal)
    return not (is_prose or literal.startswith("-") or before.endswith(("== ", "!= ")))


def _may_hold_one(key: str) -> bool:
    """Under `credentials`, a `value` may, and a `path` or a `user` does not."""
    return suspicion(f"secret_{key}") == CERTAIN


def _settings(text: str) -> Iterator[Span]:
    """Of YAML and INI, where a value needs no quotes and goes on over the deeper lines."""
    done = 0
    for setting in re.finditer(_SETTING, text):
        indent, name, operator, value = setting.groups()
        if setting.start() < done or not (_is_secret_name(name) or _is_value_of_secret_variable(setting)):
            continue
        deeper = re.compile(rf"(?:\n(?:[ \t]{{{len(indent) + 1}}}.*|[ \t]{{{len(indent)}}}- .*|(?=\n)))*")
        block = deeper.match(text, setting.end())
        done = block.end() if block else setting.end()
        if operator == ":" and re.match(r"(?:[&!]\S* +){0,2}[|>][\d+-]*(?: |$)", value):
            yield setting.end(), done
        elif not value or re.fullmatch(r"#.*|&\S+", value):
            for line in re.compile(_NESTED_VALUE).finditer(text, setting.end() + 1, done):
                if not line[1] or (_may_hold_one(line[1]) and line[1] != "key" and not _is_ambiguous(name)):
                    yield from _scalar(name, text, line.start(2), line.end(2))
        elif value.startswith("["):
            for item in re.compile(_BARE_ITEM).finditer(text, setting.start(4), setting.end()):
                yield from _scalar(name, text, *item.span(1))
        elif not value.startswith(("{", '"""', "'''")):
            is_of_script = text[setting.end(2) : setting.start(4)] == "=" and re.search(r"[$\\;]", value)
            spans = [] if is_of_script else list(_scalar(name, text, setting.start(4), done))
            yield from spans
            if spans and not value.startswith(("'", '"')):
                yield setting.end(), done


def _is_value_of_secret_variable(setting: re.Match[str]) -> bool:
    """As a manifest lists them, with the name on the other line of the item."""
    if setting[2] != "value":
        return False
    text, (start, end) = setting.string, setting.span()
    if "-" in setting[1]:
        variable = re.match(r"\s*name: *[\"']?([\w.-]+)", text[end : end + 120])
    else:
        variable = re.search(r"name: *[\"']?([\w.-]+)[\"']?\s*$", text[max(start - 120, 0) : start])
    return bool(variable and _is_secret_name(variable[1]))


def _sections(text: str) -> Iterator[Span]:
    """Such as [credentials]."""
    for section in re.finditer(_SECTION, text):
        if _is_secret_name(section[1]) and not _is_ambiguous(section[1]):
            for setting in re.compile(_SETTING).finditer(text, *section.span(2)):
                if _may_hold_one(setting[2]):
                    yield from _scalar(section[1], text, *setting.span(4))


def _scalar(name: str, text: str, start: int, end: int) -> Iterator[Span]:
    scalar = re.compile(_SCALAR).match(text, start, end)
    if scalar and scalar.lastindex and not _is_innocent(name, scalar[scalar.lastindex].rstrip(",")):
        yield scalar.span(scalar.lastindex)


def _pairs(text: str) -> Iterator[Span]:
    for pattern in _PAIRS:
        for pair in re.finditer(pattern, text):
            if (_is_secret_name(pair[1]) or pair[1].lower() == "identified") and not _is_innocent(*pair.groups()):
                yield pair.span(2)


def _placed(text: str, names: Collection[str]) -> Iterator[Span]:
    """What would be masked in a command, less the sentences and the code that files also hold."""
    in_addresses = set(url_credentials(text))
    for start, end in secret_spans(text):
        before = text[max(start - 80, 0) : start].rpartition("\n")[2]
        is_quoted = before.endswith(("'", '"'))
        value = text[start:end]
        if not is_quoted and not before.endswith("-----"):
            start += len(value) - len(re.sub(r"^(?:[&!]\S* +){1,2}", "", value))  # Past a YAML anchor and tag.
            value = text[start:end].partition(" #")[0].rstrip()
        name = "".join(re.findall(r"(?<![\w-])([\w-]+)\W*$", before))
        is_code = not is_quoted and re.split(r"[.,;()\[`]", value)[0] in names and (start, end) not in in_addresses
        line = text[start : start + 200].partition("\n")[0]
        is_remark = bool(names) or "#" in before or "echo" in before
        is_prose = is_remark and not is_quoted and before.endswith(" ") and _is_sentence(name, line)
        is_structure = not is_quoted and re.match(r"#|[\[{]|[|>][\d+-]*$", value) and before.rstrip().endswith(":")
        if not (is_code or is_prose or is_structure or _is_innocent(name, value if is_quoted else value.rstrip("`.,"))):
            yield start, start + len(value)


def _is_sentence(name: str, line: str) -> bool:
    return bool(re.fullmatch(_SENTENCE, line) and (_is_ambiguous(name) or re.search(_OF_SENTENCES, line)))


def _random_words(text: str, names: Collection[str]) -> Iterator[Span]:
    text = re.sub(_NOTATION, lambda notation: " " * len(notation[0]), text)
    for run in re.finditer(_RUN, text):
        if run[0] in names or not _is_random(run[0]):
            continue
        segments = list(re.finditer(r"[^/]+", run[0]))
        if not any(len(segment[0]) > 3 and _share_in_words(segment[0]) > 0.6 for segment in segments):
            yield run.span()  # Its slashes are those of base64.
            continue
        for segment in segments:
            if segment[0] not in names and _is_random(segment[0]):
                yield run.start() + segment.start(), run.start() + segment.end()
    for word in re.finditer(_WITH_SYMBOLS, text):
        if _is_generated_password(word[0]):
            yield word.span()


@lru_cache(maxsize=8192)
def _is_random(run: str) -> bool:
    """Names in code are odder than settings are: XLMRobertaXL and qkv_fc1_ln2 are mostly whole pieces."""
    if not looks_random(run):
        return False
    if re.search(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}", run):
        return True
    tokens = re.findall(r"[A-Za-z\d]+", run)
    if any(len(token) >= 8 and _is_noise(token) for token in tokens):
        return True
    is_in_groups = len(tokens) > 3 and len(set(map(len, tokens))) == 1 and len(tokens[0]) > 3
    is_in_both_cases = run not in (run.lower(), run.upper()) and len(run) >= SHORTEST_MASKED
    return is_in_groups or (is_in_both_cases and _share_in_words(run) < 0.4 and _is_noise("".join(tokens)))


def _is_noise(token: str) -> bool:
    if not looks_random(token) or re.fullmatch(r"\d{1,20}(?:[eEx]\d{1,5})*", token):
        return False
    pieces = re.findall(_PIECE, token)
    if len(token) < SHORTEST_MASKED:  # A mistake here costs the whole snapshot.
        return len(pieces) > 2 and _share_in_words(token) < 0.35
    return _share_in_words(token) < 0.7 or len(pieces) > len(token) / 3


def _share_in_words(run: str) -> float:
    words = [piece for piece in re.findall(_PIECE, run) if len(piece) > 3 and piece.isalpha() and is_all_words(piece)]
    return sum(len(word) for word in words if not word.isupper() or len(word) > 4) / len(run)


def _is_generated_password(word: str) -> bool:
    has_every_kind = all(re.search(kind, word) for kind in (r"[!#$%&?@^*]", r"[a-z]", r"[A-Z]"))
    if not has_every_kind or not word.isascii() or re.search(r"\*\*\*|\(\?|\$[{(]|://|\.\*|\][*+?]", word):
        return False
    word = re.sub(_FIELD, "", word)
    return looks_random(word) and _share_in_words(word) < 0.35
