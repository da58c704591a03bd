from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.answers.runs import Scope, match_runs
from kubectl_lineage.cli.choosing import Output, output_form
from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import kind_of
from kubectl_lineage.recording.logs import ContainerLog, find_logs, follow_logs, read_output
from kubectl_lineage.recording.workloads.finding import runs_of
from kubectl_lineage.recording.workloads.naming import NamedWorkload, refuse_local_run, workloads_named
from kubectl_lineage.store import Store
from kubectl_lineage.views.labels import task_name
from kubectl_lineage.views.logs import masked, print_output
from kubectl_lineage.views.output import print_data, print_lines

KUBECTL_FLAGS = GLOBAL_FLAGS


def command(
    context: typer.Context,
    container: Annotated[str | None, typer.Option("-c", "--container", help="Only this container's output.")] = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on until the workload ends.")] = False,
    tail: Annotated[
        int, typer.Option("--tail", help="Only the last lines of each container.", show_default=False)
    ] = -1,
    output: Output = "",
) -> None:
    """Print the output of a run's containers, without the recorder's lines.

    Name the run by its ID, workload or pod, or leave it out for the latest.
    Output is read from the cluster, never stored.
    Each line names its pod and container if there are several, or with -o wide.

    \b
    Examples:
      kubectl lineage logs job/train -f
      kubectl lineage logs 3f2a --tail 20
    """
    form, store = output_form(output), Store.open(create=False)
    if follow and form not in ("", "wide"):
        raise LineageError(f"-f cannot be used with -o {form}", "Give one or the other.")
    refuse_local_run(context.obj, store)
    api = Api.connect(context.obj)
    target, *others = workloads_named(api, context.obj, store, api.namespace)
    if others or len(target.workloads) > 1:
        raise LineageError("this names more than one workload", "Name one, as in job/train.")
    runs = [run for found in target.workloads for run in runs_of(api, found)]
    workload = max(runs, key=lambda run: run["metadata"]["creationTimestamp"], default={})
    if not (kind := kind_of(workload)):
        raise _no_output(api, store, target, "has no Job yet" if target.workloads else "was not found")
    logs = find_logs(api, kind, workload, container)
    only_pod = target.name if any(log.pod_name == target.name for log in logs) else None
    logs = [log for log in logs if only_pod in (None, log.pod_name)]
    with_prefix = form == "wide" or len(logs) > 1
    if follow and not kind.outcome(workload):
        with_prefix |= not only_pod and kind.may_have_many_pods(workload)

        def show(log: ContainerLog) -> None:
            if only_pod in (None, log.pod_name):
                print_output(log, read_output(api, log, True, tail), with_prefix)

        follow_logs(api, kind, workload, container, show)
    elif not logs and container and find_logs(api, kind, workload, None):
        names = sorted({log.attempt.container for log in find_logs(api, kind, workload, None)})
        raise LineageError(f'no container named "{container}" has run', f"Use one of {', '.join(names)}.")
    elif not logs:
        raise _no_output(
            api, store, target, "has no pod left" if kind.outcome(workload) else "has started no container yet"
        )
    elif form == "name":
        print_lines(dict.fromkeys(f"pod/{log.pod_name}" for log in logs))
    elif form in ("json", "yaml"):
        print_data({"items": (_as_data(api, log, tail) for log in logs)}, form)
    else:
        for log in logs:
            print_output(log, read_output(api, log, False, tail), with_prefix)


def _as_data(api: Api, log: ContainerLog, tail: int) -> dict[str, object]:
    about = {"pod": log.pod_name, "container": log.attempt.container, "attempt": log.attempt.number}
    return {**about, "exitCode": log.attempt.exit_code, "output": masked(b"".join(read_output(api, log, False, tail)))}


def _no_output(api: Api, store: Store, target: NamedWorkload, why: str) -> LineageError:
    """Says what the store still knows of the run."""
    message = f"{target} {why} in namespace {target.namespace}"
    rows = match_runs(store, target.run_id or str(target), Scope(target.namespace, api.cluster()))
    run = store.load_run(rows[0].id, files=False, children=()) if rows else None
    if not run or not run.ended:
        return LineageError(message, "Add -f to wait for it." if why.endswith("container yet") else "")
    exits = [f"  {task_name(task)} exited with {task.exit_code}" for task in run.tasks if task.exit_code is not None]
    lines = [f"Output goes with the pods, and is not stored. Run {run.id} {run.status.lower()}:", *exits[-10:]]
    return LineageError(message, "\n".join([*lines, f"Its record: kubectl lineage show {run.id}"]))
