"""The shim's native libraries. `python -m pod_shim.native.build` compiles them into `built/`."""

from pathlib import Path

BUILT = Path(__file__).parent / "built"
MACHINES = ("x86_64", "aarch64")
