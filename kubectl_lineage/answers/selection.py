"""The part of the store that a graph shows: all around a target, or the newest runs."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_lineage.answers.edges import Link, Linker
from kubectl_lineage.answers.facts import version_of
from kubectl_lineage.answers.lineage import Lineage
from kubectl_lineage.model import FileUse
from kubectl_lineage.store import catalog
from kubectl_lineage.store.links import Use


class Selection:
    def __init__(self, linker: Linker, lineages: Sequence[Lineage], namespace: str | None, limit: int) -> None:
        self.index, self.lineages = linker.index, lineages
        self.run = lineages[0].target.run if lineages else None
        self.versions = lineages[0].target.versions if lineages else []
        if lineages:
            self.runs = list({run: it.runs[run] for it in lineages for run in it.steps}.values())
            self.links: list[Link] = [link for it in lineages for link in it.links]
            self.left_out = len(set[str]().union(*(it.left_out for it in lineages)))
        else:
            everything = catalog.list_runs(self.index.db, "namespace = coalesce(?, namespace)", namespace)
            self.runs, self.left_out = everything[:limit], len(everything[limit:])
            self.links = [
                link for row in self.runs for link in linker.links_to(self.index.joinable(row.id, False, True))
            ]
        # The target's readers read what its writers wrote, unless those came later.
        first = [use for it in lineages for use in it.first]
        self.links += linker.links_to([use for use in first if use.side == "inputs"])
        self._needed: dict[str, dict[object, Use]] = {}
        for use in (*first, *(link.write for link in self.links)):
            self._needed.setdefault(use.run, {})[use.key] = use
        self._targets = {version_of(use.file) for use in first} | set(map(version_of, self.versions))

    def is_target(self, file: FileUse) -> bool:
        return version_of(file) in self._targets

    def reads(self, run: str) -> list[Use]:
        return self._uses(run, written=False)

    def writes(self, run: str) -> list[Use]:
        return self._uses(run, written=True)

    def _uses(self, run: str, written: bool) -> list[Use]:
        if self.lineages:
            walked = (it for it in self.lineages if it.down == written and run in it.steps)
            uses = [use for it in walked for use in it.files(run)]
        else:
            uses = self.index.uses(run, written, every_rank=True)
        needed = {key: use for key, use in self._needed.get(run, {}).items() if (use.side != "inputs") == written}
        return [*needed.values(), *(use for use in uses if use.side != "superseded" and use.key not in needed)]
