"""Decides which files are lineage. It looks only at names, so a hung file system cannot stop it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Iterable, Mapping

from pod_shim.globs import path_matcher
from pod_shim.protocol.file_names import LOGS
from pod_shim.protocol.layout import SHIM_DIR, STATE_DIR
from pod_shim.redaction import is_secret_file, is_secret_folder, secret_paths

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig


def _words(text: str) -> tuple[bytes, ...]:
    return tuple(text.encode().split())


# The image digest stands for these. A volume mounted below one of them is kept.
_SYSTEM = _words("""
    /bin/ /sbin/ /lib/ /lib32/ /lib64/ /etc/ /dev/ /run/ /usr/bin/ /usr/sbin/ /usr/lib /usr/include/ /usr/share/
    /usr/local/lib /usr/local/sbin/ /usr/local/include/ /usr/local/share/ /usr/local/etc/ /usr/local/ssl/
    /usr/local/cuda /usr/local/nvidia/ /usr/local/mpi/ /opt/conda/ /opt/rocm /opt/nvidia/ /opt/hpcx/ /opt/amazon/
    /opt/intel/ /var/lib/dpkg/ /var/lib/apt/ /var/lib/rpm/ /var/cache/apt/ /var/cache/debconf/ /var/cache/fontconfig/
    /var/cache/ldconfig/ /var/log/apt/ /var/run/ /nix/store/ /snap/
""")
_KERNEL_LINKS = _words("/proc/ /dev/fd/ /dev/std")
_PYTHON_PREFIX_PARTS = _words("bin/ lib/ lib64/ libexec/ include/ share/ etc/ ssl/ conda-meta/")
_NOISE_FOLDERS = _words("""
    /site-packages/ /dist-packages/ /__pycache__/ /lib/python3. /lib64/python3. /node_modules/ /.git/ /.pyenv/
    /.rustup/ /.cache/pip/ /.cache/uv/ /.cache/matplotlib/ /.cache/fontconfig/ /.nv/ComputeCache/ /.triton/
    /torchinductor_ /torchelastic_ /pymp- /joblib_memmapping_folder_ /.lineage/ /.locks/ /.cargo/ /.config/pip/
    /ray/session_latest/
""")
_NOISE_NAMES = _words("""
    pyvenv.cfg .gitconfig ray_current_cluster prom_metrics_service_discovery tmp_prom_metrics .nfs0 .fuse_hidden
    openssl.cnf
""")
_SHARED_MEMORY = _words("torch_ sem. psm_ pym- nccl- plasma cuda.shm __KMP_ vader_segment sm_segment ucx_ open_mpi")
_WANDB_PORT = rb"/tmp\w{8}/port-\d+\.txt$"  # By this, its helper says where it listens.
# All of Ray's session folder but the user's own code, in which tasks also start.
_RAY_SESSION = rb"/session_\d{4}[\d_-]{16,}/(?!runtime_resources/(working_dir|py_modules)_files/[^/]+/)"

# The kubelet keeps a ConfigMap's or Secret's files in a folder named for the time of its last update.
_KUBELET_FOLDER = rb"/\.\.\d{4}(_\d\d){5}\.\d+(?=/)"
_BUCKET_SCHEMES = ("s3:", "gs:", "az:", "wasbs:")
_PACKAGE = SHIM_DIR if __file__.startswith(SHIM_DIR) else os.path.realpath(f"{__file__}/../../..")
_KEPT, _LEFT_OUT, _SECRET = range(3)


def is_lock(path: bytes, size: int | None) -> bool:
    return size == 0 and path.endswith(b".lock")


def as_mounted(path: bytes) -> bytes:
    return re.sub(_KUBELET_FOLDER, b"", path) if b"/..2" in path else path


def _folders(paths: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(os.fsencode(path).rstrip(b"/") + b"/" for path in paths)


class Paths:
    def __init__(self, config: RecorderConfig, environment: Mapping[str, str], mountinfo: bytes) -> None:
        self._include, self._exclude = path_matcher(config.include), path_matcher(config.exclude)
        self._data = config.data
        secrets = [*config.secret_paths, *secret_paths(environment), SHIM_DIR, STATE_DIR]
        self._secrets = _folders({*secrets, *map(os.path.realpath, secrets)})
        self._secret_files = {folder[:-1] for folder in self._secrets}
        self._volumes = _folders(path for path, _ in config.mounts)
        self._buckets = _folders(path for path, uri in config.mounts if uri.startswith(_BUCKET_SCHEMES))
        self._ours = _folders(filter(None, [config.bundle_dir, _PACKAGE]))
        self._system = _SYSTEM
        self._verdicts: dict[bytes, int] = {}
        self._file_systems: dict[int, bytes] = {}
        for line in mountinfo.splitlines():
            _, _, device, source, target = line.split(b" ")[:5]
            target = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), target)
            if b"/volumes/kubernetes.io~" in source:
                self._volumes += (target + b"/",)
            elif source.startswith(b"/..2"):  # One file of a Secret, which has a tmpfs to itself.
                self._secret_files.add(target)
            major, minor = device.split(b":")
            self._file_systems[os.makedev(int(major), int(minor))] = line.partition(b" - ")[2].split(b" ")[0]

    def is_lineage(self, path: bytes, device: int, opened_as: bytes = b"") -> bool:
        """A link from the user's own folders brings back what would be left out, as git-annex needs."""
        if not opened_as or opened_as.startswith(_KERNEL_LINKS):
            return self._is_lineage(path, device)
        opened_as = os.path.normpath(opened_as)
        if self.is_barred(opened_as, device):
            return False
        return self._is_lineage(path, device) or (
            not self.is_barred(path, device) and self._is_lineage(opened_as, device)
        )

    def is_barred(self, path: bytes, device: int) -> bool:
        return self.is_secret(path, device) or bool(self._exclude and self._exclude.match(as_mounted(path)))

    def _verdict(self, folder: bytes, device: int) -> int:
        verdict = self._verdicts.get(folder)
        if verdict is None:
            if len(self._verdicts) > 4096:
                self._verdicts.clear()
            verdict = self._verdicts[folder] = self._judge_folder(folder + b"/", device)
        return verdict

    def _is_lineage(self, path: bytes, device: int) -> bool:
        folder, _, name = path.rpartition(b"/")
        verdict = self._verdict(folder, device)
        if verdict == _SECRET or is_secret_file(path) or path in self._secret_files:
            return False
        if name == b"pyvenv.cfg":
            self._leave_out(folder, (b"bin/",))
            verdict = _LEFT_OUT
        elif folder.endswith(b"/bin") and name.rstrip(b"0123456789.") == b"python":
            self._leave_out(folder[: -len(b"/bin")], _PYTHON_PREFIX_PARTS)
            verdict = _LEFT_OUT
        if self._exclude and self._exclude.match(as_mounted(path)):
            return False
        if self._include and self._include.match(as_mounted(path)):
            return True
        if verdict == _LEFT_OUT and path + b"/" in self._volumes:  # One file, mounted by subPath.
            return True
        if folder == b"/usr/local/bin":  # pip's launchers and the user's own scripts live side by side.
            return name.endswith((b".py", b".sh"))
        if name.startswith(b"port-") and re.search(_WANDB_PORT, path):
            return False
        if folder == b"/dev/shm":
            return not name.startswith(_SHARED_MEMORY)
        return verdict == _KEPT and not name.startswith(_NOISE_NAMES)

    def is_secret(self, path: bytes, device: int) -> bool:
        in_secret_folder = self._verdict(path.rpartition(b"/")[0], device) == _SECRET
        return in_secret_folder or is_secret_file(path) or path in self._secret_files

    def is_log(self, path: bytes) -> bool:
        """Unless the user's settings call it data."""
        data = path_matcher(self._data)
        return bool(re.fullmatch(LOGS.encode(), os.path.basename(path))) and not (data and data.match(path))

    def is_on_bucket(self, path: bytes, device: int) -> bool:
        return self.is_on(b"fuse", device) or path.startswith(self._buckets)

    def is_on(self, file_system: bytes | tuple[bytes, ...], device: int) -> bool:
        return self._file_systems.get(device, b"").startswith(file_system)

    def _judge_folder(self, folder: bytes, device: int) -> int:
        if folder.startswith(self._secrets) or is_secret_folder(folder):
            return _SECRET
        if as_mounted(folder) != folder and self.is_on(b"tmpfs", device):
            return _SECRET  # One that an operator added, which the manifest did not show.
        if b"/.git/" in folder and b"/annex/objects/" in folder:  # Data, however it is reached.
            return _KEPT
        if any(part in folder for part in _NOISE_FOLDERS) or folder.startswith(self._ours):
            return _LEFT_OUT
        if b"/session_2" in folder and re.search(_RAY_SESSION, folder):
            return _LEFT_OUT
        if folder.startswith((b"/dev/shm/", b"/run/media/")):
            return _KEPT
        system = max((len(prefix) for prefix in self._system if folder.startswith(prefix)), default=0)
        volume = max((len(prefix) for prefix in self._volumes if folder.startswith(prefix)), default=0)
        return _LEFT_OUT if system > volume else _KEPT

    def _leave_out(self, prefix: bytes, parts: tuple[bytes, ...]) -> None:
        """A virtual or conda environment holds packages wherever it is."""
        if prefix + b"/" + parts[-1] not in self._system and len(self._system) < 1000:
            self._system += tuple(prefix + b"/" + part for part in parts)
            self._verdicts.clear()
