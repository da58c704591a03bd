"""Compiles the native shim whenever a wheel is built, since no binary is committed."""

import subprocess
import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileShim(BuildHookInterface):
    def initialize(self, version, build_data):
        subprocess.run([sys.executable, "-m", "pod_shim.native.build"], cwd=self.root, check=True)
        build_data["artifacts"].append("pod_shim/native/built/*")
