"""What `ingest` does: read bundle folders, saved logs and archives into the store."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.archive import MAGIC, read_archives
from kubectl_lineage.ingest.saved_logs import files_below, opened, sealed_frames
from kubectl_lineage.ingest.unsorted import UnsortedFrames
from kubectl_lineage.ingest.workloads import Coverage
from kubectl_lineage.keys import personal_key_path, read_key_file
from kubectl_lineage.model import Cluster, Run
from kubectl_lineage.model.tags import Tag
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store


def ingest_paths(
    paths: list[Path], kubectl: KubectlArguments, settings: Settings, listener: Listener
) -> Iterator[Run | Tag]:
    """Yields what it has stored."""
    for path in paths:
        if str(path) != "-":
            path.stat()  # A mistyped name fails before anything is stored.
    store = Store.open()
    own_key = [personal_key_path()] if personal_key_path().exists() else []
    frames = UnsortedFrames(map(read_key_file, [*own_key, *settings.key_file]))
    named, cluster, has_asked = set(paths), None, False
    for path in chain.from_iterable(map(files_below, paths)):
        with opened(path) as file:
            if file.peek(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(MAGIC):
                yield from read_archives(store, file, str(path), settings.mount_map)
            # Every pod writes to the bundle folder, while logs are saved one by one.
            is_in_bundle_folder = path.suffix == ".lineage" and path not in named
            coverage = Coverage.EVERY_POD_SO_FAR if is_in_bundle_folder else Coverage.SOME_PODS
            for sealed in sealed_frames(file):
                if not frames.add(sealed, coverage) and not has_asked:
                    has_asked = True
                    cluster = _add_namespace_key(frames, kubectl)
                    frames.unopened -= 1  # It gets a second try.
                    frames.add(sealed, coverage)
    yield from frames.save(store, settings.mount_map, cluster)
    if frames.unopened:
        listener.warn(f"left out frames that no key opens ({frames.unopened:,}); add keys with --key-file or -n")


def _add_namespace_key(frames: UnsortedFrames, kubectl: KubectlArguments) -> Cluster | None:
    """Returns the cluster if it gave a key."""
    from kubectl_lineage.cluster.api import Api
    from kubectl_lineage.recording.namespace.keys import keys_to_try

    with contextlib.suppress(LineageError):
        api = Api.connect(kubectl)
        if added := [key for key in keys_to_try(api, api.namespace, ()) if key not in frames.keys]:
            frames.keys += added
            return api.cluster()
    return None
