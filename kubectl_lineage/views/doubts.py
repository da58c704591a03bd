"""What a lineage may miss: the gaps in its runs, deleted runs, and directories whose files were not listed."""

from __future__ import annotations

from kubectl_lineage.answers.graph.lineage import Lineage
from kubectl_lineage.views import labels


def warning_lines(lineage: Lineage, most: int | None) -> list[str]:
    missed = _deleted_lines(lineage) + labels.gap_lines(lineage.gaps, most)
    gaps = labels.section("Gaps (this answer may be incomplete):", missed)
    return gaps + labels.section("Rolled up:", _rollup_lines(lineage, most))


def limit_lines(lineage: Lineage) -> list[str]:
    lines = []
    if not all(run.is_followed for run in lineage.runs.values()):
        lines += ["", f"Not followed beyond --depth {lineage.depth}."]
    if lineage.exclusion.patterns:
        lines += ["", f"Excluded, and not followed: {', '.join(lineage.exclusion.patterns)}"]
    return lines


def doubt_lines(lineage: Lineage, most: int | None) -> list[str]:
    """All but the gaps of its runs."""
    return _deleted_lines(lineage) + _rollup_lines(lineage, most)


def _deleted_lines(lineage: Lineage) -> list[str]:
    if not lineage.deleted_maker:
        return []
    name = labels.short_uri(lineage.target.name)
    what = f"a file in {name}" if len(lineage.target.files) > 1 else name
    return [f"{what} was {made_by_deleted(lineage)}"]


def made_by_deleted(lineage: Lineage) -> str:
    return f"made by run {lineage.deleted_maker}, which was deleted from this store"


def _rollup_lines(lineage: Lineage, most: int | None) -> list[str]:
    lines = []
    for run, uri, writer, is_written in lineage.doubts:
        verb = "wrote" if is_written else "read"
        line = f"{run.reference} {run.id} {verb} files in {labels.short_uri(uri)} that are not listed, so "
        if is_written:
            line += "it may have made what is there"
        elif lineage.down:
            line += "it may have read the target, or something made from it"
        elif writer:
            line += f"what made them is not proven; {writer.reference} {writer.id} wrote there before"
        else:
            line += "what made them is not known"
        lines.append(line)
    return labels.capped(lines, most)
