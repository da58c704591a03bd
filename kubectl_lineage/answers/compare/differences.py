"""What differs between the records of two runs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_lineage.answers.compare.arguments import (
    Aligned,
    aligned,
    aligned_in_turn,
    inline_script,
    names_a_peer,
    only_launches,
    runs_a_shell,
)
from kubectl_lineage.answers.compare.difference import CATEGORIES, Difference, between_values, names_a_label
from kubectl_lineage.answers.compare.facts import between_facts, is_untraced_preparation
from kubectl_lineage.answers.compare.files import between_inputs
from kubectl_lineage.answers.compare.folders import Folders
from kubectl_lineage.answers.compare.sources import Sources
from kubectl_lineage.answers.compare.texts import looked_into
from kubectl_lineage.answers.compare.variables import incidental_variables
from kubectl_lineage.model import Origin, Run, Task
from kubectl_lineage.model.roles import Roles
from pod_shim.protocol.frames import is_cut_short
from pod_shim.redaction import MASK

_COMPARED_ELSEWHERE = ("metadata", "status", "image", "command", "args", "env")


def between(first: Sources, second: Sources, roles: Roles) -> list[Difference]:
    """The likeliest cause first."""
    a, b = first.run, second.run
    sides = first, second
    folders = Folders(first.used, second.used, roles)
    commits = [replace(it, is_aside=a.complete and b.complete) for it in _commits(a, b)]
    found = [*folders.differences(), *commits, *_manifests(a, b), *between_facts(a, b)]
    found += between_values("settings", "failed attempts", _failed_attempts(a), _failed_attempts(b), minor=True)
    groups_a, groups_b = _groups(a), _groups(b)
    if len(groups_a) == len(groups_b) == 1:
        (tasks_a,), (tasks_b,) = groups_a.values(), groups_b.values()
        groups_a, groups_b = {"": tasks_a}, {"": tasks_b}  # They are compared whatever they are called.
    for role in groups_a | groups_b:
        tasks_a, tasks_b = groups_a.get(role, []), groups_b.get(role, [])
        prefix = f"{role}: " if role else ""
        found += between_values("settings", f"{prefix}ranks", str(len(tasks_a)), str(len(tasks_b)))
        for one, other in zip(tasks_a, tasks_b, strict=False):
            found += [*_arguments(prefix, one, other, sides), *_images(prefix, one, other)]
            found += _variables(prefix, one, other, sides)
    ranks = _ranks(a), _ranks(b)
    # A variable such as JOB_COMPLETION_INDEX may have said so already.
    if first.is_trial and second.is_trial and all((it.a, it.b) != ranks for it in found):
        found += between_values("settings", "rank", *ranks)
    inputs = [[file for file in side.files if not folders.absorbs(file)] for side in sides]
    files = looked_into(between_inputs(inputs[0], inputs[1], roles), first, second)
    appended = {*_appended_to(first, roles), *_appended_to(second, roles)}
    found = [
        *(replace(it, minor=True, is_aside=True) if it.name in appended else it for it in files),
        *dict.fromkeys(found),  # Ranks mostly differ alike.
    ]
    return sorted(found, key=lambda it: (it.state == "unknown", it.minor, CATEGORIES.index(it.category)))


def _appended_to(sources: Sources, roles: Roles) -> set[str]:
    """Tables of results that each run makes longer. What they held is an input, and seldom to anything else."""
    sizes = {use.uri: use.size or 0 for use in sources.outputs() if roles.of(use) in ("data", "metrics")}
    return {file.uri for file in sources.files if file.uri in sizes and sizes[file.uri] > (file.size or 0)}


def _commits(a: Run, b: Run) -> Iterator[Difference]:
    # Minor, since the files that ran are compared by hash.
    one, other = _commit(a.origin), _commit(b.origin)
    if one and other:
        yield from between_values("code", "git commit", one, other, minor=True)
    cloned_a, cloned_b = ({it.url or it.path: it.commit[:12] for it in run.checkouts()} for run in (a, b))
    for name in sorted(cloned_a.keys() & cloned_b.keys()):
        if (cloned_a[name], cloned_b[name]) != ((one or "")[:12], (other or "")[:12]):
            yield from between_values("code", f"commit of {name}", cloned_a[name], cloned_b[name], minor=True)


def _commit(origin: Origin) -> str | None:
    if origin.git_commit and origin.git_dirty:
        return f"{origin.git_commit[:12]} (modified)"
    return origin.git_commit and origin.git_commit[:12]


def _groups(run: Run) -> dict[str, list[Task]]:
    """The last attempt of each rank, for each container of each kind of pod."""
    roles: dict[str, dict[int | None, Task]] = defaultdict(dict)
    for task in sorted(run.tasks, key=lambda task: (task.rank or 0, task.started or 0)):
        if not task.parent:
            roles["/".join(filter(None, [task.role, task.container]))][task.rank] = task
    return {role: list(ranks.values()) for role, ranks in roles.items()}


def _ranks(run: Run) -> str:
    return ", ".join(map(str, sorted({task.rank or 0 for task in run.tasks})))


def _failed_attempts(run: Run) -> str:
    """That were tried again. A resumed training seldom ends with the same bytes."""
    last = {task.id for tasks in _groups(run).values() for task in tasks}
    return str(len([task for task in run.tasks if task.exit_code and task.id not in last]))


def _arguments(prefix: str, a: Task, b: Task, sides: tuple[Sources, Sources]) -> Iterator[Difference]:
    if not a.command or not b.command:
        yield Difference("arguments", f"{prefix}command", "unknown", None, None, "not recorded")
        return
    if any(map(_hides_arguments, (a, b))):
        yield Difference("arguments", f"{prefix}command", "unknown", None, None, "a shell may have filled some in")
    elif a.command == b.command and bool(a.programs) != bool(b.programs):
        yield Difference("arguments", f"{prefix}command", "unknown", None, None, "only one record has what it ran")
    elif any(map(_lacks_some_arguments, (a, b))):
        yield Difference("arguments", f"{prefix}command", "unknown", None, None, "too many to record")
    for name, *words in _aligned_tasks(a, b):
        one, other = (None if each is None else " ".join(each) for each in words)
        given = ((side, word) for side, each in zip(sides, words, strict=True) for word in each or ())
        minor = is_output = one != other and all(side.names_an_output(word) for side, word in given)
        minor = minor or names_a_label(name)
        if names_a_peer(name) and one and other:
            if one != other and one.replace(sides[0].run.workload.name, sides[1].run.workload.name) == other:
                continue
            minor = True
        for difference in between_values("arguments", prefix + name, one, other, minor):
            yield replace(difference, is_aside=is_output)


def _aligned_tasks(a: Task, b: Task) -> Iterator[Aligned]:
    """A shell may work arguments out, so what it gave to Python comes first."""
    if a.programs and b.programs:
        scripts_show_it = a.command != b.command and _is_literal(a) and _is_literal(b)
        if not scripts_show_it:
            yield from aligned_in_turn(a.programs, b.programs)
    elif a.programs or b.programs:
        wrapped, bare = (a, b) if a.programs else (b, a)
        if bare.command != wrapped.command and not runs_a_shell(bare.command):
            yield from aligned_in_turn(a.programs or [a.command], b.programs or [b.command])
            if only_launches(wrapped.command):
                return
    yield from aligned(a.command, b.command)


def _is_literal(task: Task) -> bool:
    script = inline_script(task.command)
    return script is not None and not re.search(r"[$`*]|\.sh\b", script)


def _hides_arguments(task: Task) -> bool:
    return not task.programs and runs_a_shell(task.command) and not _is_literal(task)


def _lacks_some_arguments(task: Task) -> bool:
    return any(is_cut_short(word) for command in (task.command, *task.programs) for word in command)


def _images(prefix: str, a: Task, b: Task) -> Iterator[Difference]:
    name = f"{prefix}image"
    one, other = (task.image and f"{task.image} ({(task.image_hash or 'no digest')[:19]})" for task in (a, b))
    if a.image_hash and b.image_hash:
        if a.image_hash != b.image_hash:
            yield Difference("image", name, "changed", one, other)
    elif a.image != b.image:
        yield from between_values("image", name, one, other)
    else:
        note = "no digest was recorded" if a.image else "a local run has none"
        yield Difference("image", name, "unknown", one, other, note)


def _variables(prefix: str, a: Task, b: Task, sides: tuple[Sources, Sources]) -> Iterator[Difference]:
    if is_untraced_preparation(a) and is_untraced_preparation(b):
        return  # The manifests tell what they were given.
    if not a.environment or not b.environment:
        yield Difference("settings", f"{prefix}environment", "unknown", None, None, "not recorded")
        return
    pairs = list(zip((a, b), sides, strict=True))
    settings = {name for task, side in pairs for name in task.environment.keys() - incidental_variables(side.run, task)}
    for name in sorted(settings):
        values = [(side, task.environment[name]) for task, side in pairs if name in task.environment]
        is_output = all(side.names_an_output(value) for side, value in values)
        minor = names_a_label(name) or all(value == MASK or side.names_an_output(value) for side, value in values)
        one, other = a.environment.get(name), b.environment.get(name)
        if one and one == other and is_cut_short(one):
            yield Difference("settings", prefix + name, "unknown", one, other, "too long to record")
        else:
            for difference in between_values("settings", prefix + name, one, other, minor):
                yield replace(difference, is_aside=is_output)
    yield from between_values("settings", f"{prefix}working directory", a.working_directory, b.working_directory, True)


def _manifests(a: Run, b: Run) -> Iterator[Difference]:
    if not a.origin.manifest or not b.origin.manifest or a.origin.manifest == b.origin.manifest:
        return
    from kubectl_lineage.answers.manifests import workload_object

    one, other = (dict(_fields(workload_object(run.origin.manifest), "")) for run in (a, b))
    if not one or not other:
        return
    for path in one | other:
        if one.get(path) != other.get(path) and (one.get(path), other.get(path)) != (a.workload.name, b.workload.name):
            name = path.removeprefix(".spec.").replace("template.spec.", "").lstrip(".")
            yield from between_values("settings", name, one.get(path), other.get(path), minor=True)


def _fields(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key in sorted(value.keys() - _COMPARED_ELSEWHERE, key=str):
            yield from _fields(value[key], f"{path}.{key}")
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _fields(item, f"{path}[{position}]")
    elif value is not None:
        yield path, str(value)
