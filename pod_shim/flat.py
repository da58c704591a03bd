"""Executed, not imported: makes pod_shim importable from a ConfigMap, whose keys cannot hold folders.

A zip file would do, but Python compiles what it imports from one twice.
"""

import sys
from _frozen_importlib_external import spec_from_file_location


class FlatFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name.partition(".")[0] != "pod_shim":
            return None
        return spec_from_file_location(name, f"/.lineage-shim/{name}.py", submodule_search_locations=[])


sys.meta_path.insert(0, FlatFinder)  # type: ignore[arg-type]
