"""Put first on the workload's PYTHONPATH. Steps aside for the program's own sitecustomize, and waits for libraries.

Every Python of the image compiles this as it starts, so it is short, and valid in Python 2.
"""

import os
import sys

HOOKS = {"ray": "ray", "mlflow": "trackers", "wandb": "trackers", "huggingface_hub": "hub"}
HOOKS.update(dict.fromkeys(["http.client", "httpcore", "httpcore2", "aiohttp"], "http"))
HOOKS.update(dict.fromkeys(["botocore", "aiobotocore", "s3fs"], "s3"))  # Before any module to be patched has begun.
HOOKS.update(dict.fromkeys(["pyarrow", "s3torchconnector", "obstore"], "s3_native"))
HERE = os.path.dirname(__file__)


class Trigger:
    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> object
        if name not in HOOKS:
            return None
        try:
            if "pod_shim" not in sys.modules:
                package = sys.modules["pod_shim"] = type(sys)("pod_shim")
                package.__path__ = [HERE + "/../.."]
                if os.path.exists(HERE + "/pod_shim.flat.py"):
                    with open(HERE + "/pod_shim.flat.py", "rb") as finder:
                        exec(finder.read(), {})
            __import__("pod_shim.hooks." + HOOKS.pop(name), fromlist=["install"]).install()
            os.access("\x01lineagenhooked " + name, 0)
            return sys.modules["pod_shim.hooks"]._Patcher.find_spec(name, path, target)
        except Exception:
            os.access("\x01lineagenfailed " + name, 0)
            return None


sys.path[:] = [entry for entry in sys.path if entry != HERE]
if sys.version_info >= (3, 8):  # noqa: UP036
    # The program sees both variables as they were. The probe puts ours back for each child.
    entries = os.environ.pop("PYTHONPATH", HERE).split(":")
    if entries != [HERE]:
        os.environ["PYTHONPATH"] = ":".join(entry for entry in entries if entry != HERE)
    theirs, colon, last = os.environb.get(b"LD_PRELOAD", b"").rpartition(b":")
    if last.endswith((b"/probe-x86_64.so", b"/probe-aarch64.so")):
        view = os.environb._data  # type: ignore[attr-defined]  # libc's copy stays, for children started past libc.
        view[b"LD_PRELOAD"] = theirs
        if not colon:
            del view[b"LD_PRELOAD"]
    sys.meta_path.insert(0, Trigger())  # type: ignore[arg-type]
    os.access("\x01lineagenpython " + sys.version.split()[0], 0)
if hasattr(sys, "orig_argv"):
    words = "\x01".join(sys.orig_argv)
    if len(words) > 15000:  # The probe drops a note that is too long. Half a word may be half a secret.
        words = words[:15000].rpartition("\x01")[0] + "\x01..."
    os.access(("\x01lineagenprogram %d\x01%s" % (os.getppid(), words)).encode("utf-8", "replace"), 0)  # noqa: UP031
ours = sys._lineage_site = sys.modules.pop("sitecustomize")  # type: ignore[attr-defined]  # Python 2 would empty it.
try:
    import sitecustomize  # type: ignore[import-not-found,unused-ignore]  # noqa: F401
except ImportError as error:
    sys.modules["sitecustomize"] = ours
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
