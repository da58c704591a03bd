"""Notes the runs of MLflow and W&B, and the numbers that they are given."""

from __future__ import annotations

import os

from pod_shim.hooks import note, patch_when_imported
from pod_shim.hooks.wrapping import after

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

_LONGEST_NOTE = 50_000
_PATCHES = {
    "mlflow.tracking._tracking_service.client": ("trackers", "listen_to_mlflow"),
    "wandb.sdk.wandb_run": ("trackers", "listen_to_wandb"),
}
_mlflow_runs: set[str] = set()


def install() -> None:
    patch_when_imported(_PATCHES)


def listen_to_mlflow(module: Any) -> None:
    after(module.TrackingServiceClient, "create_run", _mlflow_run)
    after(module.TrackingServiceClient, "log_metric", _mlflow_metric)
    after(module.TrackingServiceClient, "log_batch", _mlflow_batch)


def _mlflow_run(run: Any, client: Any, *_: Any, **__: Any) -> None:
    _link_mlflow(client, run.info.run_id, f"experiments/{run.info.experiment_id}/")


def _mlflow_metric(_result: Any, client: Any, run_id: str, key: str, value: Any, *_: Any, **__: Any) -> None:
    _link_mlflow(client, run_id)
    _note_numbers("mlflow", [(key, value)])


def _mlflow_batch(_result: Any, client: Any, run_id: str, metrics: Any = (), *_: Any, **__: Any) -> None:
    _link_mlflow(client, run_id)
    _note_numbers("mlflow", [(metric.key, metric.value) for metric in metrics if not metric.key.startswith("system/")])


def _link_mlflow(client: Any, run_id: str, experiment: str = "") -> None:
    """A run that was resumed is first seen when it is logged to."""
    if run_id not in _mlflow_runs:
        _mlflow_runs.add(run_id)
        server = str(client.tracking_uri).rstrip("/")
        _link("mlflow", run_id, f"{server}/#/{experiment}runs/{run_id}" if server.startswith("http") else "")


def listen_to_wandb(module: Any) -> None:
    after(module.Run, "_on_start", _wandb_run)
    after(module.Run, "_log", _wandb_row)
    after(module.Run, "_summary_update_callback", _wandb_summary)


def _wandb_run(_result: Any, run: Any) -> None:
    settings = run._settings  # Asking the run itself would print a warning when it is offline.
    _link("wandb", settings.run_id, "" if settings._offline else settings.run_url or "")
    note("service", os.environ.get("WANDB_SERVICE", "").encode())


def _wandb_row(_result: Any, _run: Any, data: Any, *_: Any, **__: Any) -> None:
    _note_numbers("wandb", data.items())


def _wandb_summary(_result: Any, _run: Any, summary_record: Any) -> None:
    _note_numbers("wandb", [(".".join(item.key), item.value) for item in summary_record.update])


def _link(tracker: str, run_id: str, url: str) -> None:
    note("link", f"{tracker}\n{run_id}\n{url}".encode(errors="replace"))


def _note_numbers(tracker: str, items: Iterable[tuple[str, Any]]) -> None:
    text = "\n".join([tracker, *_lines(items, "")]).encode(errors="replace")
    note("metrics", text if len(text) <= _LONGEST_NOTE else text[:_LONGEST_NOTE].rpartition(b"\n")[0])


def _lines(items: Iterable[tuple[str, Any]], prefix: str) -> Iterator[str]:
    for key, value in items:
        if getattr(value, "shape", None) == ():  # Of NumPy, torch or JAX.
            value = value.item()
        if isinstance(value, dict):
            yield from _lines(value.items(), f"{prefix}{key}.")
        elif type(value) in (int, float) and f"{prefix}{key}".isprintable():
            yield f"{value!r} {prefix}{key}"
