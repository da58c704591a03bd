"""The store a page at a time, as the web UI asks for it. This is not part of the documented API."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from kubectl_lineage.answers.browse.files import choose_file, file_story, search_files
from kubectl_lineage.answers.browse.memory import Memory
from kubectl_lineage.answers.browse.table import Table
from kubectl_lineage.answers.browse.tree import Tree, batches_of, load_tree
from kubectl_lineage.answers.compare.comparison import compare
from kubectl_lineage.answers.details import details
from kubectl_lineage.answers.graph.lineage import trace_down
from kubectl_lineage.answers.graph.steps import Step, open_graph
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import find_run, match_runs
from kubectl_lineage.answers.targets import Target, resolve_recorded
from kubectl_lineage.api.store import LineageStore
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse, Side
from kubectl_lineage.store.browsing import BulkReader
from kubectl_lineage.views.browse import comparison, files, graph, run, table

Data = dict[str, Any]
RUNS_A_PAGE, ENTRIES_A_PAGE, FILES_A_PAGE = 50, 200, 25
_MOST_SOURCES, _TREES_KEPT = 500, 6


class Browser:
    """Each public method answers one request. Runs are named as in commands, and files by URI and version."""

    def __init__(self, store: LineageStore) -> None:
        self._store = store
        self._memory = Memory()
        self._trees: dict[object, Tree] = {}
        self._tree_lock = threading.RLock()

    def status(self) -> Data:
        return {"store": str(self._store.folder)}

    def revision(self) -> str:
        with self._question() as question:
            return BulkReader(question.index).revision()

    def runs(
        self,
        search: str = "",
        status: str | None = None,
        since: str | None = None,
        sort: str = "",
        columns: list[str] | None = None,
        page: int = 0,
        plot: tuple[str, str] | None = None,
    ) -> Data:
        """`sort` is a column, after a minus for descending. `plot` names two columns, or leaves them empty."""
        with self._question() as question:
            whole = Table(question, self._memory, self._memory.runs(question))
            matches = whole.filtered(status, since).matching(search)
            ordered = matches.sorted_by(sort.removeprefix("-"), sort.startswith("-")) if sort else matches
            page = min(page, max(len(matches.runs) - 1, 0) // RUNS_A_PAGE)
            shown = ordered.part(page * RUNS_A_PAGE, RUNS_A_PAGE)
            return table.table_data(matches, shown, columns, plot) | {"page": page, "pageSize": RUNS_A_PAGE}

    def run(self, name: str, task: str | None = None) -> Data:
        """With the packages, variables and connections of one task, by default the main one."""
        with self._question() as question:
            summary = find_run(question.store, name, question.scope)
            return run.run_page_data(details(question.store, summary, question.roles, ray_tasks=False), task)

    def folder(
        self, name: str, side: Side, task: str | None = None, search: str = "", folder: str = "", offset: int = 0
    ) -> Data:
        with self._question() as question:
            run_id = find_run(question.store, name, question.scope).id
            tree, batches = self._tree(question, run_id, side, task, search), batches_of(question, run_id, side, task)
            return files.folder_data(tree.page(question, batches, folder, offset, ENTRIES_A_PAGE), question.roles)

    def sources(self, name: str) -> Data:
        """The code and configuration that a run read."""
        with self._question() as question:
            run_id = find_run(question.store, name, question.scope).id
            listed = self._tree(question, run_id, "inputs").listed()
            roles = ((question.roles.of(FileUse(uri, None, None, None)), handle) for uri, handle in listed)
            handles = [handle for role, handle in roles if role in ("code", "config")]
            uses = BulkReader(question.index).uses(
                batches_of(question, run_id, "inputs", None), handles[:_MOST_SOURCES]
            )
            items = [files.version_data(use.file, question.roles) for use in uses.values()]
            return {"items": items, "total": len(handles)}

    def snapshot(self, name: str, sha256: str) -> Data:
        with self._question() as question:
            run_id = find_run(question.store, name, question.scope).id
            return {"text": question.store.snapshots.get(run_id, sha256) if sha256.isascii() else None}

    def search(self, search: str, page: int = 0) -> Data:
        """Files by any part of a URI or a path, by the start of a hash, or by an ETag."""
        with self._question() as question:
            found = search_files(question, search, page * FILES_A_PAGE, FILES_A_PAGE + 1)
            items = [files.found_data(each, question.roles) for each in found[:FILES_A_PAGE]]
            return {"items": items, "hasMore": len(found) > FILES_A_PAGE}

    def file(self, uri: str, version: str | None = None, page: int = 0) -> Data:
        """`page` is of its readers."""
        with self._question() as question:
            story = file_story(question, choose_file(question, uri, version), page * FILES_A_PAGE, FILES_A_PAGE)
            return files.story_data(story, question.roles) | {"pageSize": FILES_A_PAGE}

    def models(self, uri: str, version: str | None = None) -> Data:
        """Those that were made from a file, at any distance."""
        with self._question() as question:
            return files.models_data(trace_down(question, choose_file(question, uri, version).as_read))

    def graph(
        self,
        name: str | None = None,
        uri: str | None = None,
        version: str | None = None,
        steps: Sequence[tuple[bool, str]] = (),
    ) -> Data:
        """Around a file, or else a run. A step is whether it goes downstream, and from which run."""
        with self._question() as question:
            if uri:
                chosen = choose_file(question, uri, version)
                target, as_read = chosen.target, chosen.as_read
            else:
                run_id = find_run(question.store, name, question.scope).id
                target = as_read = Target(run_id, run_id)
            return graph.opened_data(open_graph(question, target, as_read, [Step(*step) for step in steps]))

    def compare(self, a: str, b: str) -> Data:
        with self._question() as question:
            found = compare(question, _recorded(question, a), _recorded(question, b))
            return comparison.comparison_page_data(found)

    @contextmanager
    def _question(self) -> Iterator[Question]:
        """The API leaves a store open for results that read it later. A page's answer is whole, so it is closed."""
        with ExitStack() as afterwards, self._store.question() as question:
            afterwards.callback(question.store.close)
            yield question

    def _tree(self, question: Question, run_id: str, side: Side, task: str | None = None, search: str = "") -> Tree:
        """The last few are kept, since a large one takes seconds to sort, and scrolling asks again and again."""
        batches = batches_of(question, run_id, side, task)
        state = BulkReader(question.index).saving_of(run_id), tuple(batch.listing for batch in batches)
        key = run_id, side, task, search, state
        with self._tree_lock:
            if not (tree := self._trees.pop(key, None)):
                if search:
                    tree = self._tree(question, run_id, side, task).matching(search.split())
                else:
                    tree = load_tree(question, run_id, side, task)
            self._trees = dict([*self._trees.items(), (key, tree)][-_TREES_KEPT:])
        return tree


def _recorded(question: Question, word: str) -> Target:
    """Never a file on this machine, or an address that someone sent could have a whole disk hashed."""
    if not os.path.exists(word):
        return resolve_recorded(question, word)
    if not match_runs(question.store, word, question.scope):
        raise LineageError(f'"{word}" is a path on this machine', "Name a run, or a file by its URI or its hash.")
    return Target(word, find_run(question.store, word, question.scope).id)
