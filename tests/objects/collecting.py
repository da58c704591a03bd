from pod_shim.protocol.frames import MAX_PLAIN, Source
from pod_shim.recorder.network.objects import Objects
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets


def objects_into(records):
    """The recorder's Objects, with a sender that appends to the list."""
    sender = Sender(Source("label", "pod", "main", None, 0, "stream"), None, MAX_PLAIN, Secrets({}))
    sender.record = records.append
    return Objects(sender, None)
