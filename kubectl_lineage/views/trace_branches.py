"""What hangs from one run in a trace: its software, its files, and the runs at their other end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.graph.lineage import MANY_FILES, Lineage, ReachedRun
from kubectl_lineage.model import FileUse, Rollup
from kubectl_lineage.model.batches import Actor, Part, Use
from kubectl_lineage.model.files import scratch_copies
from kubectl_lineage.model.folding import Line, rollup_line, shorten
from kubectl_lineage.model.roles import ROLES, Role, is_clutter, is_hub_model, role_by_name
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.facts import checkout_label, own_checkouts, packages_label

_MOST_GROUPS = 7
_MOST_TASKS = 4  # When more of a run's tasks hand files to each other, they are counted and not named.


@dataclass
class Twig:
    lines: list[str]
    children: list[Twig] = field(default_factory=list)
    run: str | None = None  # Stands for this run's own branch, which is filled in if there is room.


@dataclass
class _Group:
    """Files that have the same runs or tasks at their other end."""

    uses: list[Use] = field(default_factory=list)
    flows: dict[int, Flow] = field(default_factory=dict)  # Each once, by identity.


class Branches:
    def __init__(self, lineage: Lineage, folds: bool) -> None:
        self._lineage, self._down, self._folds = lineage, lineage.down, folds
        self._most_runs = 5 if folds else None
        self._most_lines = 5 if folds else 30
        self.branch = cache(self._branch)

    def tasks(self, actors: Sequence[Actor]) -> str:
        """They are of one run."""
        record, ids = self._lineage.runs[actors[0].run].record, {actor.task for actor in actors}
        tasks = [task for task in (record.tasks if record else ()) if task.id in ids]
        failed = "failed " if tasks and all(task.exit_code for task in tasks) else ""
        if len(tasks) == len(ids) == 1:
            return failed + labels.task_label(tasks[0])
        return text.count(len(ids), f"{failed}task")

    def run_twigs(self, runs: Sequence[str], note: Callable[[str], str] = lambda _: "") -> list[Twig]:
        twigs = [
            Twig([f"{labels.run_label(self._lineage.runs[run].summary)}  {note(run)}".rstrip()], run=run)
            for run in runs[: self._most_runs]
        ]
        if more := len(runs) - len(twigs):
            twigs.append(Twig([f"... and {text.count(more, 'more run')}"]))
        return twigs

    def _near(self, flow: Flow) -> Part:
        return flow.writes if self._down else flow.reads

    def _far(self, flow: Flow) -> Part:
        return flow.reads if self._down else flow.writes

    def _branch(self, run_id: str) -> list[Twig]:
        run = self._lineage.runs[run_id]
        is_folded_already = run.is_whole and run.files > MANY_FILES and not self._lineage.exclusion.patterns
        files = self._stored_lines(run) if is_folded_already else self._files(run)
        if self._down or not run.record:
            return [*files, *self._rollups(run, [])]
        vague = [rollup for rollup in run.record.rollups() if not rollup.is_exact]
        return [*self._software(run), *files, *self._rollups(run, vague)]

    def _rollups(self, run: ReachedRun, vague: list[Rollup]) -> list[Twig]:
        rollups = dict.fromkeys([*run.rollups, *vague])
        if not rollups:
            return []
        lines = shorten(map(rollup_line, rollups), self._most_lines)
        titled = [self._titled(run, "data", f"{labels.line_label(line)}, rolled up") for line in lines]
        flows = [flow for flow in run.flows if self._near(flow).batch.is_of_folders]
        return [Twig(_without_repeated_titles(labels.capped(titled, self._most_lines)), self._flow_twigs(run, flows))]

    def _stored_lines(self, run: ReachedRun) -> list[Twig]:
        assert run.overview
        lines = shorten(run.overview.outputs if self._down else run.overview.inputs, 2 * self._most_lines)
        flows: dict[Line, list[Flow]] = defaultdict(list)
        holders = cache(lambda part: _lines_holding(part, lines))
        first: dict[object, Part] = {}
        for flow in (flow for flow in run.flows if not self._near(flow).batch.is_of_folders):
            near = self._near(flow)
            for line in holders(first.setdefault(near.content, near)):
                flows[line].append(flow)
        roles = {line: self._lineage.roles.of(labels.file_of(line)) for line in lines}
        return [
            Twig([self._titled(run, roles[line], labels.line_label(line))], self._flow_twigs(run, flows[line]))
            for line in sorted(lines, key=lambda line: self._rank(roles[line]))
        ]

    def _files(self, run: ReachedRun) -> list[Twig]:
        uses = [use for use in self._lineage.uses(run) if not use.batch.is_of_folders]
        groups = self._groups(run, uses)
        shown = groups[: _MOST_GROUPS if self._folds else None]
        twigs = []
        for group in shown:
            is_code = self._is_code(group.uses[0].file)
            is_brief = is_code or group.flows or (self._down and len(shown) > 1)
            lines = self._file_lines(run, group.uses, self._most_lines // 2 + 1 if is_brief else self._most_lines, uses)
            if group.flows:  # One twig of several lines, since the same runs hang from all of them.
                twigs.append(Twig(_without_repeated_titles(lines), self._flow_twigs(run, group.flows.values())))
            else:
                twigs += [Twig([line]) for line in lines]
        if rest := sum(len(group.uses) for group in groups[len(shown) :]):
            twigs.append(Twig([f"... and {text.count(rest, 'more file')}"]))
        return twigs

    def _groups(self, run: ReachedRun, uses: list[Use]) -> list[_Group]:
        """Code comes first and apart, then raw files, then those that lead to other runs."""
        flows_of, name_of = self._flows_by_version(run), self._end_names(run)
        is_copy = scratch_copies(use.file for use in uses)
        groups: dict[tuple[bool, frozenset[str]], _Group] = defaultdict(_Group)
        for use in uses:
            flows = flows_of.get(use.file.version, [])
            is_scratch = self._down and (is_copy(use.file) or use.key in run.downloads)
            is_noise = use.batch.side == "superseded" or use.file.size == 0 or is_scratch or self._is_folded_away(use)
            if flows or not is_noise:
                group = groups[self._is_code(use.file), frozenset(name_of(self._far(it).batch.actor) for it in flows)]
                group.uses.append(use)
                group.flows |= {id(flow): flow for flow in flows}

        def rank(key: tuple[bool, frozenset[str]]) -> tuple[bool, bool, int]:
            is_code, ends = key
            return not is_code, bool(ends), -len(groups[key].uses)

        return [groups[key] for key in sorted(groups, key=rank)]

    def _flows_by_version(self, run: ReachedRun) -> dict[object, list[Flow]]:
        """Of the flows between the same files and another run, as its ranks have them, one stands for all."""
        alike: dict[object, Flow] = {}
        for flow in run.flows:
            far = self._far(flow).batch.actor
            end = far if far.run == run.summary.id else far.run
            alike.setdefault((self._near(flow).content, end, flow.by, flow.is_ambiguous), flow)
        versions: dict[object, list[object]] = {}
        flows_of: dict[object, list[Flow]] = defaultdict(list)
        for flow in alike.values():
            if (near := self._near(flow)).content not in versions:
                versions[near.content] = [use.file.version for use in near.uses()]
            for version in versions[near.content]:
                flows_of[version].append(flow)
        return flows_of

    def _end_names(self, run: ReachedRun) -> Callable[[Actor], str]:
        """Within the run, ranks of one kind count as one end, and so do all tasks if there are many kinds."""
        inside = {far.task for flow in run.flows if (far := self._far(flow).batch.actor).run == run.summary.id}
        tasks = (task for task in (run.record.tasks if run.record else ()) if task.id in inside)
        names = {task.id: task.id if task.parent else f"{task.role}/{task.container}" for task in tasks}
        if len(set(names.values())) > _MOST_TASKS:
            names = {}
        return lambda actor: names.get(actor.task, actor.run) if actor.run == run.summary.id else actor.run

    def _is_folded_away(self, use: Use) -> bool:
        """A log that was read links nothing, and yet it may be what was learnt from."""
        if not self._folds or (not self._down and use.file.uri.endswith(".log")):
            return False
        is_pods_cache = self._down and use.file.is_pod_local and is_clutter(use.file.uri)
        return is_pods_cache or self._lineage.roles.of(use.file) == "bookkeeping"

    def _is_code(self, file: FileUse) -> bool:
        return not self._down and self._lineage.roles.of(file) == "code"

    def _rank(self, role: Role) -> tuple[bool, int]:
        return self._down or role != "code", ROLES.index(role)

    def _titled(self, run: ReachedRun, role: Role, label: str) -> str:
        title = "base" if role == "model" and _may_have_made_a_model(run) else role.replace("bookkeeping", "log")
        return f"{'wrote' if self._down else title:6} {label}"

    def _software(self, run: ReachedRun) -> list[Twig]:
        assert run.record
        images = labels.image_labels(run.record.tasks)[: self._most_lines]
        written = {task: totals.output_bytes for task, totals in run.overview.tasks.items()} if run.overview else {}
        writers_first = sorted(run.record.tasks, key=lambda task: (task.id not in run.tasks, -written.get(task.id, 0)))
        facts: list[tuple[str, str | None]] = [("image", image) for image in images]
        facts += [("git", checkout_label(checkout)) for checkout in own_checkouts(run.record)[: self._most_lines]]
        if run.record.workload.is_local:  # Where a workload was submitted from says nothing of the code in its image.
            facts.append(("git", labels.commit_label(run.record.origin)))
        facts += [("using", packages_label(run.record.packages())), ("ran", labels.command_label(writers_first))]
        return [Twig([f"{name:7}{fact}"]) for name, fact in facts if fact]

    def _file_lines(self, run: ReachedRun, uses: list[Use], most: int, of_run: list[Use]) -> list[str]:
        """A folder is titled by the leading role among its files."""
        writers = frozenset() if self._down else run.tasks
        lines = []
        for line, label in labels.described((use.file for use in uses), most).items():
            held = [use for use in uses if line.holds(use.file.uri)]
            role = min((self._lineage.roles.of(use.file) for use in held), key=ROLES.index)
            role = "model" if is_hub_model(line.uri) and role == "data" else role
            if line.is_folder and len(uses) < len(of_run):
                among = {use.file.version for use in of_run if line.holds(use.file.uri)}
                label = labels.line_label(line, among=len(among))
            if self._down and line.is_folder and role == "model":
                models = [use.file for use in held if self._lineage.roles.of(use.file) == "model"]
                if weights := max(models, key=lambda file: file.size or 0, default=None):
                    label += f", with {weights.uri.removeprefix(line.uri)}"
            if not self._down and all(use.file.fetched for use in held):
                label += "  (fetched)"
            if writers and not any(use.actor.task in writers for use in held):
                label += "  (read by other tasks)"
            lines.append((self._rank(role), self._titled(run, role, label)))
        return labels.capped([line for _, line in sorted(lines, key=lambda each: each[0])], self._most_lines)

    def _flow_twigs(self, run: ReachedRun, flows: Iterable[Flow]) -> list[Twig]:
        by_run: dict[str, list[Flow]] = defaultdict(list)
        for flow in sorted(flows, key=lambda flow: -self._far(flow).batch.actor.started):
            by_run[self._far(flow).batch.actor.run].append(flow)
        inside = by_run.pop(run.summary.id, [])
        twigs = self.run_twigs(list(by_run), lambda far: self._proof(by_run[far]))
        if inside:
            who = self.tasks([self._far(flow).batch.actor for flow in inside])
            twigs.insert(0, Twig([f"{who} of the same run  {self._proof(inside)}"]))
        return twigs

    def _proof(self, flows: list[Flow]) -> str:
        notes = sorted({labels.EVIDENCE[flow.by] for flow in flows})
        if len(flows) == len(flows[0].pairs) == 1:
            write, read, *_ = next(flows[0].links())
            if write.file.uri != read.file.uri:
                notes.append(f"as {labels.short_uri((read if self._down else write).file.uri)}")
        if not self._down and self._lineage.runs[flows[0].write.actor.run].is_copier:
            notes.append("a copy")
        if any(flow.is_ambiguous for flow in flows):
            notes.append("ambiguous writer")
        return ", ".join(notes)


def _may_have_made_a_model(run: ReachedRun) -> bool:
    """An evaluation reads a model too, and does not start from it."""
    outputs = [*run.overview.outputs, *run.overview.copies] if run.overview else []
    return any(line.is_folder or role_by_name(line.uri) in ("model", "data") for line in outputs)


def _lines_holding(part: Part, lines: Sequence[Line]) -> list[Line]:
    """Batches are in name order, so a line that holds both ends of one holds all of it."""
    ends = part.batch.uses({min(part.positions), max(part.positions)})
    if whole := [line for line in lines if all(line.holds(use.file.uri) for use in ends)]:
        return whole
    uses = part.uses()
    return [line for line in lines if any(line.holds(use.file.uri) for use in uses)]


def _without_repeated_titles(lines: list[str]) -> list[str]:
    first, *others = lines
    title = first[:7]
    return [first, *(" " * len(title) + line[len(title) :] if line.startswith(title) else line for line in others)]
