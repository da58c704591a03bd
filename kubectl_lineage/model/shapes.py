"""Checks data that came from elsewhere against the type hints of the classes that it was put into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from kubectl_lineage.model.files import MAX_INTEGER, to_blob
from pod_shim.protocol.records import PackedNames

Test = Callable[[Any], bool]


def require(value: Any, hint: Any) -> None:
    """Raises ValueError unless the value is of that type throughout, and fit to be stored."""
    if not _test_for(hint)(value):
        raise ValueError(f"not a {hint}")


@cache
def _test_for(hint: Any) -> Test:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return lambda value: value in arguments
    tests = list(map(_test_for, arguments))
    if origin in (UnionType, Union):
        return lambda value: any(test(value) for test in tests)
    if origin in (list, Sequence):
        return lambda value: type(value) in (list, tuple) and all(map(tests[0], value))
    if origin is tuple:
        return lambda value: type(value) in (list, tuple) and _each_passes(tests, value)
    if origin is dict:
        return lambda value: type(value) is dict and all(map(tests[0], value)) and all(map(tests[1], value.values()))
    return _PLAIN.get(hint) or _test_of_fields(hint)


def _test_of_fields(kind: Any) -> Test:
    hints = get_type_hints(kind, localns={"PackedNames": PackedNames})
    tests, values_of = list(map(_test_for, hints.values())), attrgetter(*hints)
    if is_typeddict(kind):
        return lambda value: type(value) is dict and _each_passes(tests, list(map(value.get, hints)))
    return lambda value: type(value) is kind and _each_passes(tests, values_of(value))


def _each_passes(tests: Sequence[Test], values: Sequence[Any]) -> bool:
    return len(tests) == len(values) and all(test(value) for test, value in zip(tests, values, strict=True))


_PLAIN: dict[Any, Test] = {
    Any: lambda _: True,
    type(None): lambda value: value is None,
    bool: lambda value: type(value) is bool,
    float: lambda value: type(value) in (int, float),
    int: lambda value: type(value) is int and abs(value) <= MAX_INTEGER,
    str: lambda value: type(value) is str and (value.isascii() or bool(to_blob(value))),
}
