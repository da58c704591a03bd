"""What a lineage may miss: the gaps in its runs, and directories whose files were not listed."""

from __future__ import annotations

from kubectl_lineage.answers.facts import gaps_of
from kubectl_lineage.answers.lineage import Lineage
from kubectl_lineage.views import labels, text


def warning_lines(lineage: Lineage, most: int | None) -> list[str]:
    unseen = lineage.index.incomplete(lineage.left_out)
    gaps = labels.gap_lines([*lineage.gaps(), *gaps_of(lineage.index.store, unseen[:most])], most)
    if most and unseen[most:]:
        gaps.append(f"and in {text.count(len(unseen[most:]), 'older run')}")
    rolled_up = doubt_lines(lineage, most)
    return labels.section("Gaps (this answer may be incomplete):", gaps) + labels.section("Rolled up:", rolled_up)


def doubt_lines(lineage: Lineage, most: int | None) -> list[str]:
    doubts, lines = lineage.doubts(), []
    rows = {row.id: row for row in lineage.index.runs({doubt.run for doubt in doubts[:most]})}
    for run, uri in doubts[:most]:
        line = f"{rows[run].workload} {run} read files in {labels.short_uri(uri)} that are not listed, so "
        if lineage.down:
            line += "it may have read the target, or something made from it"
        elif writer := lineage.index.last_writer_below(f"{uri.rstrip('/')}/", rows[run].moment):
            line += f"what made them is not proven; {writer.workload} {writer.id} wrote there before"
        else:
            line += "what made them is not known"
        lines.append(line)
    return lines + [f"... and {len(doubts) - len(lines):,} more"] * (len(doubts) > len(lines))
