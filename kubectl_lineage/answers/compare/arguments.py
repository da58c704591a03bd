"""Lines up two command lines. An option is known by its name, wherever it stands."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from pod_shim.redaction import MASK

Words = list[str]

_ASSIGNMENT = re.compile(r"([-+]*[A-Za-z_][\w./@-]*)=(.*)")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_SCRIPT = re.compile(r"\S+\.(py|sh|R|jl)")
_PATH = re.compile(r"[\w./-]+")
_LAUNCHER = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|mpirun|Rscript|julia|(ba|da|a|z)?sh")
_PEER_FLAG = re.compile(r"--(master[_-]addr|rdzv[_-](endpoint|id)|address|submission-id)")
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_OF_INTERPRETERS = ("-c", "-ec", "-lc", "-u")
_SEPARATORS = set(";&|\n")


class Aligned(NamedTuple):
    name: str  # An option, "argument 2" for a word that stands alone, or "command" for the program and its text.
    a: Words | None  # None where it is not given.
    b: Words | None


class _Parsed(NamedTuple):
    options: dict[str, list[Words]]  # The values of each time that it is given. `--set lr=1` adds "--set lr".
    others: Words


def aligned(a: Words, b: Words) -> Iterator[Aligned]:
    """A shell's script counts command by command, and any other script line by line."""
    one, other = _commands(a), _commands(b)
    if one == other and a != b:  # Only the spacing differs, which may matter in a here-document.
        one, other = [a], [b]
    return aligned_in_turn(one, other)


def aligned_in_turn(one: list[Words], other: list[Words]) -> Iterator[Aligned]:
    """Of commands that ran one after another."""
    a_programs, b_programs = ([command[0] for command in commands] for commands in (one, other))
    for _, a_from, a_to, b_from, b_to in SequenceMatcher(None, a_programs, b_programs, False).get_opcodes():
        left, right = one[a_from:a_to], other[b_from:b_to]
        if len(left) == len(right):
            for pair in zip(left, right, strict=True):
                yield from _aligned_command(*pair)
        else:
            yield Aligned("command", list(map(" ".join, left)) or None, list(map(" ".join, right)) or None)


def options_of(command: list[str]) -> dict[str, str]:
    """By their names without dashes. A switch is "true"."""
    options = {}
    for joined in _commands(command):
        words = [word for word in joined if word.strip("&|")]
        script = _script_position(words) if words else 0
        for part in (words[:script], words[script:]):
            for name, given in _parse(list(_with_options(part))).options.items():
                value = " ".join(word for values in given for word in values)
                if value or name not in _OF_INTERPRETERS:
                    options[name.lstrip("-")] = value or "true"
    return options


def runs_a_shell(command: Words) -> bool:
    return any(posixpath.basename(word) in _SHELLS or word.endswith(".sh") for word in command)


def inline_script(command: Words) -> str | None:
    """What it gives a shell with -c."""
    position = _inline_position(command)
    return command[position] if position else None


def only_launches(command: Words) -> bool:
    """It has no other step, and no word such as SEED=7 that the command of the Python that it ran would not show."""
    program, *rest = [word for word in command if word != "exec"] or [""]
    name = posixpath.basename(program)
    if name not in _SHELLS:
        return bool(_LAUNCHER.fullmatch(name) or (not rest and _PATH.fullmatch(program)))
    if (script := inline_script(command)) is None:
        return len(rest) == 1
    steps = _in_script(script)
    return rest[-1] == script and len(steps) == 1 and only_launches(steps[0])


def names_a_peer(option: str) -> bool:
    return _PEER_FLAG.fullmatch(option) is not None


def _aligned_command(a: Words, b: Words) -> Iterator[Aligned]:
    """The options before a script are its launcher's."""
    a_script, b_script = _script_position(a), _script_position(b)
    if a_script and b_script:
        yield from _align(a[:a_script], b[:b_script], has_arguments=False)
        a, b = a[a_script:], b[b_script:]
    has_text = any("\n" in word for word in (*a, *b))
    yield from _align(a, b, has_arguments=not has_text and bool(a_script) == bool(b_script))


def _script_position(command: Words) -> int:
    """0 if it runs none. A script right after an option is that option's value, except to a launcher."""
    position = next((position for position, word in enumerate(command) if _SCRIPT.fullmatch(word)), 0)
    if {"-m", "-c"} & set(command[:position]) or not _LAUNCHER.fullmatch(posixpath.basename(command[0])):
        return 0 if _FLAG.fullmatch(command[position - 1]) else position
    return position


def _align(one: Words, other: Words, has_arguments: bool) -> Iterator[Aligned]:
    """With `has_arguments`, the words that stand alone are a program and its arguments."""
    a, b = _parse_beside(one, other), _parse_beside(other, one)
    short_names = {name: name.split()[-1] for name in {**a.options, **b.options}}
    uses = Counter(short_names.values())
    for name, short in short_names.items():
        yield Aligned(short if uses[short] == 1 else name, _values(a, name), _values(b, name))
    for operation, a_from, a_to, b_from, b_to in SequenceMatcher(None, a.others, b.others, False).get_opcodes():
        if operation != "equal":
            name = f"argument {a_from}" if has_arguments and a_from and b_from else "command"
            yield Aligned(name, a.others[a_from:a_to] or None, b.others[b_from:b_to] or None)
            continue
        for word in (word for word in a.others[a_from:a_to] if MASK in word):
            yield Aligned(word.partition(MASK)[0][-30:].strip(" =:") or "command", [word], [word])


def _values(parsed: _Parsed, name: str) -> Words | None:
    """A switch stands for itself."""
    if name not in parsed.options:
        return None
    return [value for values in parsed.options[name] for value in values or [name]]


def _parse_beside(command: Words, other: Words) -> _Parsed:
    """Which words are an option's values cannot be known, and a wrong guess could hide a difference.

    So all that follow it are, but for those that the other command line shows to stand alone. The first is its value
    even then, unless the option is a difference anyway.
    """
    alone = _standing_alone(other) - _standing_alone(command)
    in_other = {word.partition("=")[0] for word in other}
    owned = []
    for position, (option, word) in enumerate(_with_options(command)):
        is_first_value = command[position - 1] == option and option in in_other
        owned.append(("" if _name(word) in alone and not is_first_value else option, word))
    return _parse(owned)


def _parse(words: list[tuple[str, str]]) -> _Parsed:
    parsed = _Parsed(defaultdict(list), [])
    for option, word in words:
        assignment = _ASSIGNMENT.fullmatch(word)
        if "\n" in word:
            parsed.others.extend([option, *word.split("\n")] if option else word.split("\n"))
        elif _FLAG.fullmatch(word):
            parsed.options[word].append([])
        elif assignment and not (option and "/" in assignment[1]):  # `data/year=2023` is a path.
            parsed.options[f"{option} {assignment[1]}".lstrip()].append([assignment[2]])
        elif option:
            parsed.options[option][-1].append(word)
        else:
            parsed.others.append(word)
    return parsed


def _with_options(command: Words) -> Iterator[tuple[str, str]]:
    """Each word, after the option whose value it may be."""
    option = ""
    for word in command:
        if word == "--" or (word.startswith("-") and _FLAG.fullmatch(_name(word))):
            option = ""
        yield option, word
        if _FLAG.fullmatch(word):
            option = word
        elif "\n" in word:
            option = ""


def _standing_alone(command: Words) -> set[str]:
    return {_name(word) for option, word in _with_options(command) if not option}


def _name(word: str) -> str:
    assignment = _ASSIGNMENT.fullmatch(word)
    return assignment[1] if assignment else word


def _commands(command: Words) -> list[Words]:
    if position := _inline_position(command):
        return [command[:position] + command[position + 1 :], *_in_script(command[position])]
    return [command]


def _inline_position(command: Words) -> int | None:
    for position, word in enumerate(command[1:-1], 1):
        runs_script = re.fullmatch(r"-[a-z]*c[a-z]*", word)
        if runs_script and any(posixpath.basename(before) in _SHELLS for before in command[:position]):
            return position + 1
    return None


def _in_script(script: str) -> list[Words]:
    """Quotes are kept, since they change what the shell does."""
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=False, punctuation_chars="".join(_SEPARATORS))
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[Words] = [[]]
    try:
        for word in lexer:
            if not set(word) <= _SEPARATORS:
                commands[-1].append(word)
            elif word.strip(";\n"):
                commands.append([word.strip("\n")])
            else:
                commands.append([])
    except ValueError:  # An open quote, as in a comment or a here-document.
        return [[script]]
    return [command for command in commands if command]
