"""What `export` does."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from kubectl_lineage.answers.graph.lineage import trace_up
from kubectl_lineage.answers.provenance import Provenance, maker_id, provenance
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import Target, resolve
from kubectl_lineage.errors import LineageError
from kubectl_lineage.export import cyclonedx, in_toto, model_card, openlineage, spreadsheet
from kubectl_lineage.export.materials import Json, json_text, limitations, target_tags
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.views import labels
from kubectl_lineage.views.doubts import doubt_lines
from kubectl_lineage.views.text import printable

if TYPE_CHECKING:
    from nacl.signing import SigningKey

    from kubectl_lineage.api.store import LineageStore, Name

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Export:
    target: str | None
    format: str | None = None
    sign: Name | None = None  # The file of a key.
    ancestors: bool = False
    snapshots: bool = False
    namespace: str | None = None
    endpoint: str | None = None

    def __post_init__(self) -> None:
        if self.form not in FORMATS:
            raise LineageError(f'unknown format "{self.form}"', f"Use one of {', '.join(FORMATS)}.")
        if self.snapshots and self.form != "archive":
            raise LineageError(f"only an archive holds snapshots, not {self.form}", "Add --format archive.")
        if self.sign is not None and self.form != "in-toto":
            raise LineageError(f"only an in-toto statement can be signed, not {self.form}", "Use --format in-toto.")

    @property
    def form(self) -> str:
        if self.format:
            return self.format
        if self.sign is not None:
            return "in-toto"
        return "archive" if self.ancestors else "openlineage"

    def write(self, store: LineageStore, warn: Warn, output: TextIO) -> None:
        key = self._key()  # Before a large model is hashed.
        with store.question(self.namespace) as question:
            FORMATS[self.form](_Subject(self, question, warn, key), output)

    def text(self, store: LineageStore, warn: Warn, to: Name | None = None) -> str:
        """Empty if it goes `to` a file, which is replaced only by a whole export."""
        if to is None:
            with io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) as output:
                self.write(store, warn, output)
                output.seek(0)
                return output.read()
        draft = Path(to).with_name(f".{Path(to).name}.{os.getpid()}.lock")  # Named so that no target includes it.
        try:
            with draft.open("w", encoding="utf-8") as file:
                self.write(store, warn, file)
            draft.replace(to)
        finally:
            draft.unlink(missing_ok=True)
        return ""

    def events(self, store: LineageStore, warn: Warn) -> list[Json]:
        with store.question(self.namespace) as question:
            return list(_events(_Subject(self, question, warn)))

    def _key(self) -> SigningKey | None:
        if self.sign is None:
            return None
        from kubectl_lineage.export.signing_keys import private_key

        return private_key(self.sign)


@dataclass(frozen=True)
class _Subject:
    """What is exported. It warns of what the export lacks."""

    export: Export
    question: Question
    warn: Warn
    key: SigningKey | None = None

    @cached_property
    def target(self) -> Target:
        return resolve(self.question, self.export.target, self.export.endpoint)

    def runs(self) -> Sequence[RunSummary]:
        """The earliest first."""
        wanted = {maker_id(self.question, self.target)}
        if self.export.ancestors:
            lineage = trace_up(self.question, self.target)
            wanted.update(lineage.runs)
            deleted = (each for each in lineage.gaps if each.gap.reason == "AncestorDeleted")
            self._warn_of([*labels.gap_lines(deleted), *doubt_lines(lineage, None)])
        runs = sorted(self.question.store.catalog.among(wanted).values(), key=lambda run: run.moment)
        incomplete = (run.id for run in runs if not run.complete)
        self._warn_of(
            [f'the record of run {it} is incomplete; "kubectl lineage show {it}" says why' for it in incomplete]
        )
        return runs

    def provenance(self) -> Provenance:
        found = provenance(self.question, self.target)
        self._warn_of(limitations(found))
        return found

    def _warn_of(self, lines: Sequence[str]) -> None:
        for line in labels.capped(lines, 5):
            self.warn(printable(line))


def _events(subject: _Subject) -> Iterator[Json]:
    store, roles = subject.question.store, subject.question.roles
    for run in subject.runs():
        yield from openlineage.events(store.load_run(run.id), run.moment, roles, os.environ)


def _openlineage(subject: _Subject, output: TextIO) -> None:
    output.writelines(f"{json.dumps(event)}\n" for event in _events(subject))


def _in_toto(subject: _Subject, output: TextIO) -> None:
    found = subject.provenance()
    statement = in_toto.statement(found)
    if inherited := dict.fromkeys(str(held.tag) for held in target_tags(found) if held.is_inherited):
        names = ", ".join(inherited)
        subject.warn(
            printable(f'{found.name} inherits {names}, and a statement holds no tags; see "kubectl lineage check"')
        )
    if not subject.key:
        print(json_text(statement, indent=4), file=output)
        return
    from kubectl_lineage.export.dsse import envelope

    if unhashed := sum(not file.sha256 for file in found.files):
        subject.warn(f"{unhashed:,} of the files have no SHA-256, so they cannot be verified; export a local copy")
    payload = json_text(statement).encode()
    print(json.dumps(envelope(payload, in_toto.PAYLOAD_TYPE, subject.key)), file=output)


def _cyclonedx(subject: _Subject, output: TextIO) -> None:
    print(json_text(cyclonedx.bill_of_materials(subject.provenance()), indent=4), file=output)


def _model_card(subject: _Subject, output: TextIO) -> None:
    output.writelines(f"{line}\n" for line in model_card.model_card(subject.provenance()))


def _csv(subject: _Subject, output: TextIO) -> None:
    store, runs = subject.question.store, subject.runs()
    spreadsheet.write_csv(((store.load_run(run.id, files=False), store.files(run.id)) for run in runs), output)


def _archive(subject: _Subject, output: TextIO) -> None:
    from kubectl_lineage.ingest.archive import write_archives

    write_archives(subject.question.store, [run.id for run in subject.runs()], output.buffer, subject.export.snapshots)


FORMATS: dict[str, Callable[[_Subject, TextIO], None]] = {
    "openlineage": _openlineage,
    "in-toto": _in_toto,
    "cyclonedx": _cyclonedx,
    "model-card": _model_card,
    "csv": _csv,
    "archive": _archive,
}
