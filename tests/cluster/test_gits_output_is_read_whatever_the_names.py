"""Against real git, with seeded names of files, branches and remotes that resemble the rest of its output."""

import os
import subprocess
from random import Random

import pytest

from kubectl_lineage.recording import git as ours

IN_REFERENCES = ["a", "#", "é", "\u2028", "\x85", "'", '"', "$", "(", "+", ".url", "\udcff"]
IN_FILES = [*IN_REFERENCES, " ", "\n", "\t", "\\", "H ", "\n# branch.oid 0\n", "*"]


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return os.fsdecode(subprocess.check_output(["git", *identity, *arguments])).strip()


@pytest.mark.parametrize("seed", range(8))
def test_the_commit_its_remote_and_its_files_are_found(seed, tmp_path, monkeypatch):
    random = Random(seed)

    def name(pieces):
        return "n" + "".join(random.choices(pieces, k=4))

    (root := tmp_path / name(IN_FILES)).mkdir()
    monkeypatch.chdir(root)
    files, remote = sorted({name(IN_FILES) for _ in range(5)}), name(IN_REFERENCES)
    for file in files:
        (root / file).write_text("committed")
    git("init", "-q", "-b", name(IN_REFERENCES))
    git("add", ".")
    git("commit", "-qm", "Start")
    for each, path in (("origin", "fork"), (remote, "team")):
        git("remote", "add", each, f"https://user:word@git.example/{path}")
    git("update-ref", f"refs/remotes/{remote}/work", "HEAD")
    git("branch", "-q", f"--set-upstream-to={remote}/work")
    commit = git("rev-parse", "HEAD")
    (root / "untracked").write_text("")

    origin, tree = ours.current_origin([]), ours.WorkTree()

    assert (origin.git_commit, origin.git_dirty, origin.git_remote) == (commit, False, "https://git.example/team")
    assert all(map(tree.tracks, files)) and not tree.tracks("untracked")
    assert sorted(ours.project_files()) == [*files, "untracked"]
    (root / files[0]).write_text("edited")
    edited = ours.current_origin([])
    assert (edited.git_commit, edited.git_dirty) == (commit, True)
    assert ours.committed_content(commit, files[0]) == b"committed"
