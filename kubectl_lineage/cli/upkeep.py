"""What `serve` does with a word: an operator's work on the collector's database."""

from __future__ import annotations

import os
import sys

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.sizes import size
from kubectl_lineage.server.collector import backups, upkeep
from kubectl_lineage.server.collector.tables import open_database
from kubectl_lineage.views.text import count, note, printable, table

_WORDS = 'Give one of "usage", "purge NAMESPACE", "backup" and "restore", or no word to run the collector.'


def keep_up(database: str, arguments: KubectlArguments) -> None:
    words = [*arguments.words, *arguments.command]
    if "://" not in database and not os.path.exists(database) and words != ["restore"]:
        hint = 'Run this in the collector\'s pod, as in "kubectl exec deploy/lineage-collector -- kubectl-lineage ...".'
        raise LineageError(f"there is no database at {database}", hint)
    try:
        match words:
            case ["usage"]:
                _print_usage(open_database(database))
            case ["purge", namespace] if not namespace.startswith("-"):
                _purge(open_database(database), namespace)
            case ["backup"] if not sys.stdout.isatty():
                rows = backups.back_up(open_database(database), sys.stdout.buffer)
                note(f"Backed up {count(rows, 'row')}.")
            case ["restore"] if not sys.stdin.isatty():
                rows = backups.restore(open_database(database), sys.stdin.buffer)
                print(f"Restored a backup of {count(rows, 'row')}.")
            case ["backup" | "restore"]:
                raise LineageError("a backup cannot pass through a terminal", 'Redirect it, and give "exec" no -t.')
            case _:
                raise LineageError(f"unexpected argument: {' '.join(words)}", _WORDS)
    except DBAPIError as error:
        raise LineageError(f"the database failed: {error.orig}", "Try again: nothing is left half done.") from None


def _print_usage(engine: Engine) -> None:
    usage = upkeep.usage(engine)
    frames = usage.recent_frames + usage.old_frames
    rows = [[name, size(frames[name]), size(usage.entries[name])] for name in sorted(frames + usage.entries)]
    if rows:
        print(*table(["NAMESPACE", "FRAMES", "SYNCED"], rows), sep="\n")
    else:
        note("The collector holds nothing.")


def _purge(engine: Engine, namespace: str) -> None:
    held = sum(part[namespace] for part in upkeep.usage(engine))
    if not held:
        raise LineageError(f"the collector holds nothing of namespace {namespace}", 'List those with "serve usage".')
    upkeep.purge(engine, namespace)
    print(printable(f"namespace {namespace} purged ({size(held)})"))
