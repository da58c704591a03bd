"""Reads the manifests that a kubectl command line names, by kubectl's rules."""

from __future__ import annotations

import csv
import glob
import os
import sys
from collections.abc import Iterator

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.cluster.kubectl import complaint, kubectl
from kubectl_lineage.errors import LineageError
from kubectl_lineage.manifest.yaml.load import LARGEST_FILE, Source
from pod_shim.redaction import mask_text

_EXTENSIONS = (".json", ".yaml", ".yml")
_GENERATED = ("job", "cronjob", "cj")
# The flags of `kubectl create job` and `cronjob` that shape the object, as opposed to how it is submitted.
GENERATOR_FLAGS = ("image", "from", "schedule", "restart")
_URL_TIMEOUT = 30


def read_sources(arguments: KubectlArguments) -> list[Source]:
    """Empty if the command line names no manifest and generates no workload."""
    names = [name for value in arguments.values("filename") for name in _listed(value)]
    recursive = arguments.is_on("recursive")
    if folder := arguments.last("kustomize"):
        if names or recursive:
            raise LineageError("-k cannot be used with -f or -R", "Give one or the other.")
        return [Source(folder, _output_of(["kustomize", "--", folder]))]
    if not names and arguments.words and arguments.words[0] in _GENERATED:
        return [_generate(arguments)]
    if names.count("-") > 1:
        raise LineageError("standard input is named twice", "Give -f - once.")
    sources = [source for name in names for source in _read(name, recursive)]
    if names and not sources:
        raise LineageError(
            f"no .yaml, .yml or .json file in {', '.join(names)}", "" if recursive else "Add -R to read subfolders."
        )
    return sources


def _listed(value: str) -> list[str]:
    """kubectl reads the value of -f as one row of CSV."""
    try:
        return next(csv.reader([value]))
    except csv.Error:
        raise LineageError(f"invalid value for -f: {value!r}", "Repeat -f, or put commas between names.") from None


def _read(name: str, recursive: bool) -> Iterator[Source]:
    if name == "-":
        yield Source("STDIN", sys.stdin.buffer.read(LARGEST_FILE + 1))
    elif name.startswith(("http://", "https://")):
        yield _download(name)
    else:
        for path in [name] if os.path.exists(name) else _expand(name):
            for file in _files_in(path, recursive) if os.path.isdir(path) else [path]:
                with open(file, "rb") as stream:
                    yield Source(file, stream.read(LARGEST_FILE + 1))


def _expand(pattern: str) -> list[str]:
    # Go's wildcards match a leading dot, and its classes are negated by ^.
    patterns = [pattern.replace("[^", "[!")]
    folder, name = os.path.split(patterns[0])
    if name.startswith("*"):
        patterns.append(os.path.join(folder, f".{name}"))
    if paths := sorted(path for each in patterns for path in glob.glob(each)):
        return paths
    raise LineageError(f'the path "{pattern}" does not exist', "Check the name given to -f.")


def _files_in(folder: str, recursive: bool) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name)):
        if entry.is_dir(follow_symlinks=False):
            if recursive:
                yield from _files_in(entry.path, recursive)
        elif entry.name.endswith(_EXTENSIONS):
            yield entry.path


def _download(url: str) -> Source:
    import requests

    name, content = mask_text(url), bytearray()
    try:
        with requests.get(url, stream=True, timeout=_URL_TIMEOUT) as response:
            if response.status_code != 200:
                raise LineageError(f"cannot read {name}: {response.status_code} {response.reason}", "Check the URL.")
            for chunk in response.iter_content(1 << 16):
                content += chunk
                if len(content) > LARGEST_FILE:
                    break
    except requests.RequestException as error:  # Its text would repeat the URL, secrets and all.
        raise LineageError(f"cannot read {name}: {type(error).__name__}", "Check the URL and the network.") from None
    return Source(name, bytes(content))


def _generate(arguments: KubectlArguments) -> Source:
    flags = [str(flag) for flag in arguments.flags if flag.name in GENERATOR_FLAGS]
    command = ["--", *arguments.command] if arguments.command else []
    generate = ["create", *arguments.words, *flags, *arguments.connection(), "--dry-run=client", "--output=yaml"]
    return Source("/".join(arguments.words[:2]), _output_of([*generate, *command]))


def _output_of(arguments: list[str]) -> bytes:
    result = kubectl(arguments)
    if result.returncode:
        raise LineageError(complaint(result), exit_code=result.returncode)
    return result.stdout
