"""Whatever is linked, preloaded or put in front of a program, its output and exit code stay the same."""

from tests.harmless.twins import env, python, sh
from tests.support.capture import sha256

JEMALLOC, TCMALLOC = env(LD_PRELOAD="libjemalloc.so.2"), env(LD_PRELOAD="libtcmalloc_minimal.so.4")
TRAIN = ["train", "two words", ""]
MODEL = ("/tmp/model", sha256("weights"))


def test_allocators_and_launchers_work_and_are_traced(twins):
    cases = {
        "plain": {"command": TRAIN},
        "jemalloc": {"command": TRAIN, "env": JEMALLOC},
        "tcmalloc": {"command": TRAIN, "env": TCMALLOC},
        "exported": sh("export LD_PRELOAD=libjemalloc.so.2 PYTHONPATH=/opt; train"),
        "tini": {"command": ["tini", "--", *TRAIN]},
        "tini-jemalloc": {"command": ["tini", "--", *TRAIN], "env": JEMALLOC},
        "tini-static": {"command": ["tini-static", "-g", "--", *TRAIN], "env": JEMALLOC},
        "tini-nested": sh("exec tini -- train"),
        "dumb-init": {"command": ["dumb-init", *TRAIN], "env": TCMALLOC},
        "static-shell": {"command": ["busybox", "sh", "-c", 'said=$$(train 2>&1); echo "$said"; exit 0']},
        "loader": {"command": ["/lib64/ld-linux-x86-64.so.2", "/usr/bin/python3", "/usr/local/bin/train"]},
        "other-user": {"command": ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups", *TRAIN]},
    }
    pair = twins(cases)

    outcomes, record = pair.same_outcomes(), pair.record()

    assert {outcome.code for outcome in outcomes.values()} == {0}
    assert "preloaded ['jemalloc']" in outcomes["tini-jemalloc"].lines
    assert [name for name, task in record.items() if MODEL not in task["outputs"].items()] == []


def test_programs_that_cannot_be_traced_run_silently(twins):
    builds = ["musl", "32", "static", "no-libc", "tls"]
    jail = "mkdir /jail; cp --parents /lib64/* /lib/*/libc.so.6 /bin/echo /jail; chroot /jail /bin/echo hello"
    cases = {
        **{f"main-{build}": {"command": [f"hello-{build}"]} for build in builds},
        **{f"child-{build}": sh(f"hello-{build}; exit $?") for build in builds},
        "musl-below-static": sh("busybox sh -c 'hello-musl; exit $?'"),
        "chroot": sh(jail),
    }
    pair = twins(cases)

    outcomes, record = pair.same_outcomes(), pair.record()

    assert outcomes == dict.fromkeys(cases, (0, ["hello"]))
    traced = {name for name, task in record.items() if not task["gaps"]}
    assert traced - {"main-no-libc", "child-no-libc"} == {"main-tls", "child-tls"}


def test_scripts_find_the_variables_and_the_stack_that_they_would(twins):
    show = 'echo "${PYTHONPATH-unset} ${LD_PRELOAD-unset} ${LD_AUDIT-unset}"'
    module = "mkdir -p /app/tools; cd /app; echo 'print(1)' >own.py; echo 'import own' >tools/main.py; "
    variables = "import os; print([os.environ.get(name) for name in ('PYTHONPATH', 'LD_PRELOAD', 'LD_AUDIT')])"
    cases = {
        "unset": sh(f"{show}; bash -c '{show}'"),
        "empty": sh(f"{show}; bash -c '{show}'", env=env(PYTHONPATH="", LD_PRELOAD="")),
        "set": sh(f"{show}; bash -c '{show}'", env=env(PYTHONPATH=":/opt", LD_PRELOAD="libjemalloc.so.2")),
        # The empty entry that this makes stands for the working folder.
        "appended": sh(module + "export PYTHONPATH=$PYTHONPATH:/opt; python3 tools/main.py", "bash"),
        "default": sh(module + "PYTHONPATH=${PYTHONPATH:-/app} python3 tools/main.py"),
        "python-unset": python(variables),
        "python-set": python(variables, env=env(PYTHONPATH="/opt", LD_PRELOAD="libjemalloc.so.2")),
        "awkward": {"command": ["awkward"], "workingDir": "/tmp"},
    }
    pair = twins(cases)

    outcomes, record = pair.same_outcomes(), pair.record()

    assert {outcome.code for outcome in outcomes.values()} == {0}
    assert "/app/own.py" in record["appended"]["outputs"]
