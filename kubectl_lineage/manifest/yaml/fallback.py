"""Parses in Python, for where libyaml is not installed or refuses a document that kubectl may accept."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import FileMark, MarkedYAMLError
from ruamel.yaml.reader import Reader, ReaderError
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tokens import Token

from kubectl_lineage.manifest.yaml.nodes import INDENTATION_HINT, Unreadable

_INDICATORS = re.compile(r"[-+][1-9]?|[1-9][-+]?")
_BLANKS = re.compile(r"[ \t]*")
_LEADING_SPACES = re.compile(r" *(?:#[^\r\n\0\x85\u2028\u2029]*)?")
_INNER_SPACES = re.compile(r"[ \t]*(?:#[^\r\n\0\x85\u2028\u2029]*)?")


class _Reader(Reader):
    """Passes over a run of characters in one step."""

    def forward(self, length: int = 1) -> None:
        passed = self.buffer[self.pointer : self.pointer + length]
        if "\n" in passed or "\r" in passed or "\ufeff" in passed:
            super().forward(length)
        else:
            self.pointer = self.index = self.pointer + length
            self.column += length

    def get_mark(self) -> FileMark:
        return FileMark(self.name, self.index, self.line, self.column)

    def take(self, pattern: re.Pattern[str]) -> str:
        """`pattern` matches no line break."""
        match = pattern.match(self.buffer, self.pointer)
        taken = match[0] if match else ""
        self.pointer = self.index = self.pointer + len(taken)
        self.column += len(taken)
        return taken


class _Scanner(Scanner):
    """Accepts what kubectl does: tabs anywhere but in indentation, and spaces on a script's leading blank lines."""

    scanner_processing_version = (1, 2)  # The syntax of 1.2 is the nearer to Go's, as in [http://host].
    next_token: Any = None  # The parser asks for each token many times before it takes it.

    def peek_token(self) -> Any:
        self.next_token = self.next_token or super().peek_token()
        return self.next_token

    def check_token(self, *choices: Any) -> bool:
        return isinstance(self.next_token or self.peek_token(), choices or Token)

    def get_token(self) -> Any:
        self.peek_token()
        self.next_token = None
        self.tokens_taken += 1
        return self.tokens.pop(0)

    def scan_to_next_token(self) -> None:
        while True:
            self.reader.take(_LEADING_SPACES if self.allow_simple_key and not self.flow_context else _INNER_SPACES)
            if not self.scan_line_break():
                return
            self.allow_simple_key = self.allow_simple_key or not self.flow_context

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        blanks = self.reader.take(_BLANKS)
        if self.reader.peek() not in "\r\n\x85\u2028\u2029":
            return [blanks] if blanks else []
        folded = super().scan_plain_spaces(indent, start_mark)
        while folded and self.reader.peek() == "\t" and (self.flow_context or self.reader.column >= indent):
            self.reader.take(_BLANKS)
            if super().scan_plain_spaces(indent, start_mark):
                folded = ["\n"]
        return folded

    def scan_block_scalar_indentation(self) -> Any:
        breaks, end_mark = self.scan_block_scalar_breaks(len(self.reader.buffer))
        return breaks, self.reader.column, end_mark

    def scan_block_scalar_indicators(self, start_mark: Any) -> Any:
        indicators = self.reader.take(_INDICATORS)
        self.reader.take(_BLANKS)
        digit = indicators.strip("+-")
        keeps_blank_lines = {"+": True, "-": False}.get(indicators.strip("123456789"))
        return keeps_blank_lines, (int(digit) if digit else None)


def events_of(text: str) -> Iterator[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Scanner = _Reader, _Scanner
    try:
        yield from yaml.parse(text)
    except MarkedYAMLError as error:
        position = error.problem_mark.index if error.problem_mark else 0
        if text[position : position + 1] == "\t":
            raise Unreadable("a tab is used for indentation", position, "Indent with spaces.") from None
        if str(error.problem).startswith(("expected <block end>", "expected '<document start>'")):
            raise Unreadable("this does not continue what comes before it", position, INDENTATION_HINT) from None
        raise Unreadable(
            f"invalid YAML: {', '.join(map(str, filter(None, (error.context, error.problem))))}", position
        ) from None
    except ReaderError as error:
        raise Unreadable(f"it holds the control character U+{error.character:04X}", error.position) from None
