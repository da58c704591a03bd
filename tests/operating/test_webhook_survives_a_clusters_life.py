"""Two installations of the webhook, one after the other, as local processes beside the real cluster."""

import copy
import json
from dataclasses import replace

import pytest
from nacl.public import PrivateKey
from ruamel.yaml import YAML

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.kinds import label_of
from kubectl_lineage.manifest.rewrite.additions import without_additions
from kubectl_lineage.manifest.rewrite.injection import injection_for
from kubectl_lineage.manifest.rewrite.pods import is_traced
from kubectl_lineage.manifest.rewrite.support_objects import session_secret, session_secret_name
from kubectl_lineage.manifest.rewrite.workloads import injection_of, rewrite
from kubectl_lineage.recording.collector.sessions import owned_session, provide_session, tie_session
from kubectl_lineage.recording.namespace.keys import namespace_key
from kubectl_lineage.recording.namespace.origins import open_origin, sealed_origin
from kubectl_lineage.recording.strip import FIELD_MANAGER
from kubectl_lineage.settings import Settings
from kubectl_lineage.shim import shim_name
from tests.support.admission import admit, as_cron_job, ours
from tests.support.cluster import Namespace, eventually, job
from tests.support.rights import quota
from tests.support.servers import Server

COLLECTOR = "https://x.invalid"
SKIP = {"kubectl-lineage/skip": "true"}


@pytest.fixture(scope="module")
def first(cluster, tmp_path_factory):
    with Server("webhook", tmp_path_factory.mktemp("first"), cluster.env, f"--collector-url={COLLECTOR}") as server:
        yield server


@pytest.fixture(scope="module")
def second(cluster, tmp_path_factory):
    flags = f"--collector-url={COLLECTOR}", "--hash=none"
    with Server("webhook", tmp_path_factory.mktemp("second"), cluster.env, *flags) as server:
        yield server


@pytest.fixture(scope="module")
def team(cluster, tmp_path_factory):
    namespace = Namespace(cluster, tmp_path_factory.mktemp("team"))
    yield namespace
    namespace.delete()


@pytest.fixture(scope="module")
def api(team):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", team.path)
        return Api.connect(KubectlArguments((Flag("kubeconfig", team.kubeconfig),)))


def nightly(team, name, **options):
    cron_job = as_cron_job(job(name, "print(1)\nprint(2)", **options), schedule="0 0 1 1 *", suspend=True)
    return cron_job | {"metadata": {"name": name, "namespace": team.name}}


def containers(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]["containers"]


def annotated(workload, annotations):
    return workload | {"metadata": workload["metadata"] | {"annotations": annotations}}


def fire(webhook, team, cron_job):
    team.apply(cron_job)
    source = f"--from=cronjob/{cron_job['metadata']['name']}"
    firing = json.loads(team.kubectl("create", "job", "firing", source, "--dry-run=client", "-ojson"))
    firing["metadata"]["namespace"] = team.name
    return admit(webhook, firing, team.name, dry_run=False, user="controller")[0]


def origin_of(api, workload):
    return open_origin(sealed_origin(api, workload), [namespace_key(api, workload["metadata"]["namespace"])])


def grant_of(webhook, workload):
    return webhook.signer.read(injection_of(workload).session.token)


def from_the_plugin(workload, namespace):
    injection = injection_for(Settings(hash="all"), "0a1b2c")
    config, secret = injection.config._replace(collector=COLLECTOR), session_secret_name("0a1b2c", namespace)
    return rewrite(workload, replace(injection, config=config, session_secret=secret)).rewritten


def test_a_firing_has_the_origin_of_its_cronjobs_latest_manifest_masked_and_sealed(first, team, api):
    written = nightly(team, "edited", container={"env": [{"name": "HF_TOKEN", "value": "hunter2hunter2"}]})
    live = admit(first, written, team.name, dry_run=False)[0]
    assert "alice" not in json.dumps(live)
    assert open_origin(sealed_origin(api, live), [PrivateKey.generate()]) is None
    assert admit(first, written, team.name, old=live, user="bob") == (live, "")

    containers(written)[0]["image"] = "newer"
    origin = origin_of(api, fire(first, team, admit(first, written, team.name, old=live, user="bob")[0]))
    assert origin.user == "bob"
    assert YAML(typ="safe").load(origin.manifest) == json.loads(json.dumps(written).replace("hunter2" * 2, "***"))


def test_a_firing_gets_the_chart_and_the_containers_of_its_own_day(first, second, team):
    live = admit(first, nightly(team, "old"), team.name)[0]
    containers(live).extend({"name": name, "image": "x"} for name in ("added", "skipped"))
    firing = fire(second, team, annotated(live, {"kubectl-lineage/skip-containers": "skipped"}))
    assert list(map(is_traced, containers(firing))) == [True, True, False]
    assert (injection_of(firing).config.hash, label_of(firing)) == ("none", label_of(live))
    assert grant_of(second, firing)[1:4] == (team.name, label_of(live), "batch/v1 CronJob old")
    assert admit(second, firing, team.name, dry_run=False, user="controller") == (firing, "")

    assert grant_of(second, fire(second, team, nightly(team, "missed")))
    plugins = fire(second, team, from_the_plugin(nightly(team, "plugins"), team.name))
    assert (injection_of(plugins).config.hash, grant_of(second, plugins).label) == ("all", "0a1b2c")


def test_a_cronjob_may_opt_out_and_in_again(first, team):
    plain = nightly(team, "fickle")
    live = admit(first, plain, team.name)[0]
    skipped = admit(first, annotated(live, SKIP), team.name, old=live)[0]
    assert "LD_AUDIT" not in json.dumps(skipped)
    assert skipped == without_additions(annotated(live, SKIP))
    assert injection_of(admit(first, plain, team.name, old=skipped)[0])
    assert "LD_AUDIT" not in json.dumps(fire(first, team, annotated(live, SKIP)))


def test_a_copy_gets_a_record_of_its_own_and_can_be_applied_again(first, team, api):
    plain = job("train", "") | {"metadata": {"name": "train", "namespace": team.name}}
    for original in (admit(first, plain, "elsewhere")[0], from_the_plugin(plain, "elsewhere")):
        copied = admit(first, original, team.name, dry_run=False, user="restorer")[0]
        assert grant_of(first, copied).namespace == team.name
        assert not injection_of(copied).session_secret
        assert origin_of(api, copied).user == "restorer"
        assert without_additions(copied) == without_additions(original)
        assert admit(first, original, team.name, old=copied) == (copied, "")

    own = from_the_plugin(plain, team.name)
    assert admit(first, own, team.name) == (own, "")
    renamed = admit(first, own | {"metadata": {"name": "other"}}, team.name)[0]
    assert grant_of(first, renamed).label != label_of(own)
    recreated = admit(first, admit(first, plain, team.name, dry_run=False)[0], team.name, user="bob")[0]
    assert origin_of(api, recreated).user == "bob"


def test_nothing_piles_up_and_a_full_quota_stops_no_tracing(first, namespace):
    def submit():
        return admit(first, job("train", ""), namespace.name, dry_run=False)

    assert grant_of(first, submit()[0]).is_expired
    submit()
    assert ours(namespace) == ["configmap/lineage-key", f"configmap/{shim_name()}", "secret/lineage-key"]
    quota(namespace, "secrets=1,configmaps=1")
    admitted, warning = submit()
    assert (len(injection_of(admitted).annotations), warning) == (2, "")


def test_a_key_that_is_not_published_is_told_until_anyone_reads_it(first, team, api):
    namespace_key(api, team.name)
    team.kubectl("delete", "configmap/lineage-key")
    admitted, warning = admit(first, job("train", ""), team.name, dry_run=False)
    assert injection_of(admitted)
    assert "submitter are not kept" in warning
    namespace_key(api, team.name)
    assert admit(first, job("train", ""), team.name, dry_run=False)[1] == ""


def test_the_plugins_session_goes_with_its_workload_or_at_once_if_there_is_none(team, api):
    team.apply(from_the_plugin(job("owner", "", suspend=True), team.name))
    kept, unused = (session_secret_name(label, team.name) for label in ("0a1b2c", "unused"))
    for label, name in (("0a1b2c", kept), ("unused", unused)):
        provide_session(api, owned_session(api, session_secret(label, "token", "", team.name)), may_exist=False)
        tie_session(api, name, team.name, team.get("job/owner"))
    eventually(lambda: f"secret/{unused}" not in ours(team))
    assert f"secret/{kept}" in ours(team)
    team.kubectl("delete", "job/owner")
    eventually(lambda: f"secret/{kept}" not in ours(team))


def test_strip_gives_back_the_cronjob_as_written_and_names_what_it_cannot_change(first, namespace, klineage):
    plain = nightly(namespace, "traced")
    live = admit(first, copy.deepcopy(plain), namespace.name)[0]
    namespace.apply(live, nightly(namespace, "twin"), admit(first, job("queued", "", suspend=True), namespace.name)[0])
    assert klineage("strip", "--dry-run").stdout == "cronjob/traced stripped (dry run)\n"
    assert injection_of(namespace.get("cronjob/traced"))
    result = klineage("strip")
    assert result.stdout == "cronjob/traced stripped\n"
    assert "job/queued keeps its additions" in result.stderr
    assert namespace.get("cronjob/traced")["spec"] == namespace.get("cronjob/twin")["spec"]
    assert admit(first, plain, old=live, options={"fieldManager": FIELD_MANAGER}) == (plain, "")
