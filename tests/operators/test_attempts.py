"""Containers and attempts are never merged, and a failed attempt keeps what it wrote."""

from tests.cluster.stored import listed, shown
from tests.operators.workloads import (
    JOBSETS,
    PYTORCHJOBS,
    assert_complete,
    container,
    job_spec,
    jobset,
    kubeflow,
    manifest,
    names,
    sha256,
    template,
    workload,
)


def fails_once(name, code=3):
    first = f"echo partial >{name}.partial; exit {code}"
    return f"if [ ! -e {name}.partial ]; then {first}; fi; cp {name}.partial {name}.final"


def history(record):
    tasks = sorted(record["tasks"], key=lambda task: task["started"])
    return [(task["exitCode"], names(task, "inputs"), names(task, "outputs")) for task in tasks]


def test_restarts_replacements_and_containers_stay_apart(namespace, operators, klineage):
    operators(JOBSETS, PYTORCHJOBS)
    namespace.claim("data", {"input": "rows"})
    in_place = template(container("main", fails_once("in-place")), restartPolicy="OnFailure")
    replaced = template(container("main", fails_once("replaced")))
    master = template(container("pytorch", fails_once("same-name", 130)))
    restarted = template(container("main", fails_once("restarted")))
    shared = template(
        container("writer", "cp staged draft; mv draft handed"),
        container("reader", "until [ -e handed ]; do sleep 0.1; done; cp handed result"),
        initContainers=[container("stage", "cp input staged")],
    )
    objects = [
        workload("batch/v1", "Job", "in-place", **job_spec(in_place, backoffLimit=3)),
        workload("batch/v1", "Job", "replaced", **job_spec(replaced, backoffLimit=1)),
        kubeflow("PyTorchJob", "same-name", {"Master": (1, master)}, restart="ExitCode"),
        jobset("restarted", {"workers": job_spec(restarted)}, failurePolicy={"maxRestarts": 1}),
        workload("batch/v1", "Job", "shared", **job_spec(shared)),
    ]

    klineage("apply", "-f", "-", stdin=manifest(*objects))

    for reference in ("job/in-place", "job/replaced", "pytorchjob/same-name", "jobset/restarted"):
        record, name = shown(klineage, reference), reference.partition("/")[2]
        assert_complete(record)
        partial, code = [f"{name}.partial"], 130 if name == "same-name" else 3
        assert history(record) == [(code, [], partial), (0, partial, [f"{name}.final"])]
        assert {use["sha256"] for task in record["tasks"] for use in task["outputs"]} == {sha256("partial\n")}
        assert len({task["id"] for task in record["tasks"]}) == 2
    assert [task["attempt"] for task in shown(klineage, "job/in-place")["tasks"]] == [0, 1]
    record = shown(klineage, "job/shared")
    assert {task["container"]: (names(task, "inputs"), names(task, "outputs")) for task in record["tasks"]} == {
        "stage": (["input"], ["staged"]),
        "writer": (["staged"], ["handed"]),
        "reader": (["handed"], ["result"]),
    }


def test_a_failed_workload_of_any_kind_exits_1_and_keeps_its_partial_outputs(namespace, operators, klineage):
    operators(JOBSETS, PYTORCHJOBS, "jobs.batch.volcano.sh")
    namespace.claim("data")

    def fails(name):
        return template(container("pytorch", fails_once(name)))

    tasks = [{"name": "trainer", "replicas": 1, "template": fails("volcano")}]
    objects = [
        workload("v1", "Pod", "pod", **fails("pod")["spec"]),
        jobset("set", {"workers": job_spec(fails("set"))}),
        kubeflow("PyTorchJob", "torch", {"Master": (1, fails("torch"))}, runPolicy={"cleanPodPolicy": "All"}),
        workload("batch.volcano.sh/v1alpha1", "Job", "volcano", tasks=tasks),
    ]

    klineage("apply", "-f", "-", stdin=manifest(*objects), code=1)

    records = [shown(klineage, run["id"]) for run in listed(klineage)]
    assert len(records) == len(objects)
    for record in records:
        assert_complete(record, "Failed")
        assert history(record) == [(3, [], [f"{record['workload']['name']}.partial"])]
