"""The shim's native libraries. `python -m pod_shim.native.build` compiles them into `built/`."""
