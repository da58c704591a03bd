"""Reads a test machine's store in this process, which takes a twentieth of the time of a command."""

import os
from unittest import mock

from kubectl_lineage import open_store


def shown(plugin, run=None):
    """What `show -o json` prints."""
    with mock.patch.dict(os.environ, plugin.env):
        return open_store(plugin.store).show(run).to_dict()


def listed(plugin):
    """The items that `runs -o json` prints."""
    with mock.patch.dict(os.environ, plugin.env):
        return open_store(plugin.store).runs().to_dict()["items"]


def gap_reasons(record):
    return [gap["reason"] for gap in record["gaps"]]
