"""Reads many runs or many names at once, for views that are searched, sorted and paged."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Batch, Use
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.redacting import REDACTION
from kubectl_lineage.store.catalog import names_starting
from kubectl_lineage.store.folders import Folder, FolderBatch
from kubectl_lineage.store.index import FileIndex
from pod_shim.redaction import mask_name

_POSITIONS = 1 << 16  # More than a listing has.
_LISTED = "FROM entries CROSS JOIN versions v ON v.key = version WHERE listing IN (SELECT value FROM json_each(?))"


class Names(NamedTuple):
    """Files as columns, since a million rows take seconds to make."""

    uris: list[str]
    sizes: list[int | None]
    handles: list[int]  # For `BulkReader.uses`.

    def add(self, uri: str, size: int | None, handle: int) -> None:
        self.uris.append(uri)
        self.sizes.append(size)
        self.handles.append(handle)

    def picked(self, places: Sequence[int]) -> Names:
        return Names._make([column[place] for place in places] for column in self)


class BulkReader:
    def __init__(self, index: FileIndex) -> None:
        self._index, self._db = index, index._db

    def revision(self) -> str:
        """Changes whenever a run is saved or deleted, or an event is added."""
        query = "SELECT count(*), total(saves), total(moment % 65536), (SELECT count(*) FROM events) FROM runs"
        return "-".join(map(str, self._db.execute(query).fetchone()))

    def saving_of(self, run: str) -> object:
        """Changes whenever this run is saved."""
        return self._db.execute("SELECT key, saves FROM runs WHERE id = ?", [run]).fetchone()

    def launches(self, runs: Collection[str]) -> dict[str, str]:
        """By run, its main task's command and variables as a JSON pair. Runs that need masking are left out."""
        query = """
            SELECT id, (
                SELECT json_extract(record, '$.command', '$.environment') FROM tasks WHERE key = (
                    SELECT key FROM tasks WHERE run = runs.key AND parent IS NULL
                    ORDER BY instr(record, '"is_preparation":true') OR instr(record, '"command":[]'), position))
            FROM runs WHERE redaction = ? AND id IN (SELECT value FROM json_each(?))
        """
        rows = self._db.execute(query, (REDACTION, json.dumps(list(runs))))
        return {run: launch or "[[], {}]" for run, launch in rows}

    def names(self, batches: Sequence[Batch], is_redacted: bool) -> Names:
        """A version that several tasks used counts once."""
        by_task = defaultdict(list)
        for batch in batches:
            by_task[batch.actor].append(batch.listing)
        tasks_differ = len(set(map(tuple, by_task.values()))) > 1
        once = "GROUP BY uri, size, coalesce(sha256, etag, modified)" if tasks_differ else ""
        query = f"""
            SELECT listing, CAST(json_group_array(CAST(uri AS TEXT)) AS BLOB), json_group_array(size),
                json_group_array(position)
            FROM (SELECT listing, position, uri, size {_LISTED} {once}) GROUP BY listing
        """
        names = Names([], [], [])
        for listing, uris, sizes, positions in self._db.execute(query, [json.dumps([it.listing for it in batches])]):
            names.uris.extend(json.loads(from_blob(uris)))
            names.sizes.extend(json.loads(sizes))
            names.handles.extend([listing * _POSITIONS + position for position in json.loads(positions)])
        return names if is_redacted else names._replace(uris=list(map(mask_name, names.uris)))

    def uses(self, batches: Sequence[Batch], handles: Collection[int]) -> dict[int, Use]:
        of_listing = {batch.listing: batch for batch in batches}
        places = {handle: divmod(handle, _POSITIONS) for handle in handles}
        return {handle: of_listing[listing].uses([position])[0] for handle, (listing, position) in places.items()}

    def uris_holding(self, words: Sequence[str]) -> Iterator[str]:
        """In order, those that hold every word, in any case. It reads only as far as it is iterated."""
        tests, patterns = zip(*map(_holding, words), strict=True)
        conditions = " AND ".join(f"CAST(uri AS TEXT) {test}" for test in tests)
        query = f"SELECT DISTINCT uri FROM versions INDEXED BY versions_by_uri WHERE {conditions} ORDER BY uri"
        # An older record may hold a secret in a name. Guessing at it must find nothing.
        names = (mask_name(from_blob(uri)) for (uri,) in self._db.execute(query, list(map(to_blob, patterns))))
        return (name for name in names if all(word.lower() in name.lower() for word in words))

    def has_more_below(self, folder: str, files: int) -> bool:
        query = "SELECT 1 FROM versions WHERE uri BETWEEN ? AND ? LIMIT 1 OFFSET ?"
        return self._db.execute(query, (*names_starting(folder), files)).fetchone() is not None

    def newest_versions(self, uri: str, most: int, also: str | None) -> tuple[list[FileUse], int]:
        """Of the hashed, only the `most` newest and the one with the hash `also`. And how many are left out."""
        query = "SELECT sha256 FROM versions WHERE uri = ? AND sha256 NOT NULL GROUP BY 1 ORDER BY max(modified) DESC"
        hashes = [digest for (digest,) in self._db.execute(query, [to_blob(uri)])]
        kept = hashes[:most] + [digest for digest in hashes[most:] if digest.hex() == also]
        where = f"v.uri = ? AND (v.sha256 IS NULL OR +v.sha256 IN ({','.join('?' * len(kept))}))"
        return self._index._versions(where, to_blob(uri), *kept), len(hashes) - len(kept)

    def is_every_version_timed(self, uri: str) -> bool:
        query = "SELECT 1 FROM versions WHERE uri = ? AND coalesce(modified, 0) = 0"
        return not self._db.execute(query, [to_blob(uri)]).fetchone()

    def last_version(self, uri: str) -> tuple[FileUse | None, int]:
        """And how many there are."""
        last = "v.key = (SELECT key FROM versions WHERE uri = ? ORDER BY modified DESC, key DESC LIMIT 1)"
        query = "SELECT count(DISTINCT coalesce(sha256, key)) FROM versions WHERE uri = ?"
        (count,) = self._db.execute(query, [to_blob(uri)]).fetchone()
        return next(iter(self._index._versions(last, to_blob(uri))), None), count

    def rolled_up_folders(self) -> Iterator[Folder]:
        """Those whose files are known exactly. Of tasks that used the same, one stands for all."""
        query = "SELECT task, written FROM rollups WHERE position IS NOT NULL GROUP BY uri, names"
        for task, written in dict.fromkeys(self._db.execute(query).fetchall()):
            yield from FolderBatch(self._db, task, written).folders


def _holding(word: str) -> tuple[str, str]:
    """An SQL test and its pattern. LIKE is the quicker, but knows the cases of ASCII letters only."""
    if all(it.isascii() or it == it.swapcase() for it in word):
        return "LIKE CAST(? AS TEXT) ESCAPE '!'", "%" + re.sub("[!%_]", r"!\g<0>", word) + "%"
    letters = (f"[{it}{it.swapcase()}]" if it.isalpha() or it in "*?[" else it for it in word)
    return "GLOB CAST(? AS TEXT)", f"*{''.join(letters)}*"
