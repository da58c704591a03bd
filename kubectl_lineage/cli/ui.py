from __future__ import annotations

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from kubectl_lineage.api.store import LineageStore
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.settings import Settings, store_directory
from kubectl_lineage.store import Store
from kubectl_lineage.views.text import note


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Listen here (default: 7473, or a free port).")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
) -> None:
    """Browse runs, files and their graph in a web page, until Ctrl-C.

    It listens on this machine only, and the link that it prints holds the token that the page needs.

    \b
    Examples:
      kubectl lineage ui
    """
    from kubectl_lineage.api.browsing import Browser
    from kubectl_lineage.web.server import Notices, Site, listen

    folder, notices = store_directory(), Notices()
    Store.open(folder, create=False).close()  # One that cannot be used is reported here.
    site = Site(Browser(LineageStore(folder, settings, context.obj, warn=notices.add)), notices)
    for stop in (signal.SIGINT, signal.SIGTERM):  # It only reads, so no answer needs to be finished.
        signal.signal(stop, lambda *_: os._exit(0))
    with listen(site, port) as server:
        link = f"http://127.0.0.1:{server.server_port}/?token={site.token}"
        print(link, flush=True)
        note(f"Serving {folder}. Press Ctrl-C to stop.")
        if not no_open:
            threading.Thread(target=_open, args=[link], daemon=True).start()
        server.serve_forever()


def _open(link: str) -> None:
    """With no display, Python would start a text browser in this terminal, which cannot show the page."""
    import webbrowser

    has_browser = sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if not (has_browser and webbrowser.open(link)):
        note("No browser could be opened, so open the link yourself. Over SSH, forward its port first with ssh -L.")
