from __future__ import annotations

import sys
from typing import Annotated

import typer

from kubectl_lineage.answers.graph.drawing import around, newest
from kubectl_lineage.answers.targets import resolve_recorded
from kubectl_lineage.cli.asking import TARGET_HELP, Depth, OnEndpoint, asking, one_target
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.views import diagrams, text
from kubectl_lineage.views.graph import build_graph, left_out_line
from kubectl_lineage.views.output import print_lines
from pod_shim.redaction import mask_name


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TARGET]", help=f"{TARGET_HELP} (default: all runs).")
    ] = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="mermaid, dot or html.")] = "mermaid",
    depth: Depth = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Draw this many runs at most.")] = 1000,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
) -> None:
    """Draw what made a target and what was made from it.

    The HTML page is one file that needs no network. It can be searched, and opened step by step.

    \b
    Examples:
      kubectl lineage graph model.pt -o html > lineage.html
    """
    form, word = choice(output, "mermaid", "dot", "html"), one_target(words)
    if form == "html" and sys.stdout.isatty():
        raise LineageError("the page is not written to a terminal", "Add > lineage.html, and open that file.")
    with asking(context, settings) as store, store.question(namespace) as question:
        if word is None:
            drawing = newest(question, limit)
        else:
            drawing = around(question, resolve_recorded(question, word, endpoint), depth, limit)
        if drawing.left_out:
            text.warn(left_out_line(drawing))
        if form == "html":
            from kubectl_lineage.views.browse.graph import graph_data
            from kubectl_lineage.web.page import html_page

            print_lines([html_page(graph_data(drawing, f"Lineage of {mask_name(word or 'all runs')}"))])
            return
        graph = build_graph(drawing, 8)
    print_lines(diagrams.dot(graph) if form == "dot" else diagrams.mermaid(graph))
    if form == "mermaid" and len(graph.edges) > diagrams.MERMAID_EDGES:
        text.warn(f"Mermaid draws at most {diagrams.MERMAID_EDGES} edges by default; use -o html, --depth or --limit")
