from tests.cluster.stored import gap_reasons, listed
from tests.support.cluster import eventually, job

FIRST_TIME = "import os, time; first = not os.path.exists('/data/{0}'); open('/data/{0}', 'a').close()\n"


def test_a_late_attach_tells_of_pods_lost_to_suspension_or_to_an_ignored_failure(namespace, apply, new_machine):
    volume = namespace.claim("data")
    at_once = {"claims": ["data"], "pod": {"terminationGracePeriodSeconds": 0}}
    ignore = {"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [42]}}]}
    paused = job("paused", FIRST_TIME.format("paused") + "time.sleep(600 * first)", **at_once)
    ignored = job("ignored", FIRST_TIME.format("ignored") + "exit(42 * first)", podFailurePolicy=ignore, **at_once)
    queued = job("queued", "", suspend=True, podFailurePolicy=ignore)

    def suspend(name, value):
        namespace.kubectl("patch", "job", name, "-p", f'{{"spec": {{"suspend": {value}}}}}')

    def reasons():
        machine = new_machine()
        machine("attach", "--all")
        return {run["workload"]["name"]: gap_reasons(run) for run in listed(machine)}

    apply([ignored, paused, queued], "--detach")
    suspend("queued", "false")
    eventually(lambda: "paused" in namespace.on_node("ls", volume))
    suspend("paused", "true")
    eventually(lambda: not namespace.get("pods", "-l", "job-name=paused")["items"])
    suspend("paused", "false")
    namespace.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=200s")
    namespace.kubectl("delete", "pods", "--field-selector=status.phase=Failed")

    expected = {"paused": ["PodsMissing"], "ignored": ["PodsMissing"], "queued": []}
    assert reasons() == expected
    namespace.kubectl("delete", "events", "--field-selector=reason=SuccessfulCreate")  # As after an hour.
    assert reasons() == expected
