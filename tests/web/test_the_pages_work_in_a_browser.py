"""The UI and the offline page in Chromium, with real keys and clicks."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.cluster import eventually, job
from tests.support.history import History, file
from tests.support.minio import CLIENT, running_minio
from tests.web import scenario
from tests.web.scenario import shard

SHOWN_HOSTILE = scenario.HOSTILE.replace("\n", "\\n").replace("\udcff", "\\xff").rpartition("/")[2]


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def box(page, text):
    return page.locator(".node", has_text=text)


def find(page, text):
    page.locator("#search").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


@pytest.fixture
def open_offline(site, page, tmp_path):
    def open_offline(*target, plugin=site.plugin):
        (tmp_path / "page.html").write_text(plugin("graph", *target, "-o", "html").stdout)
        page.context.set_offline(True)
        page.goto((tmp_path / "page.html").as_uri())

    return open_offline


def test_a_sweep_is_filtered_sorted_plotted_and_compared(site, page):
    page.goto(site.link)
    rows = page.locator(".runs tbody tr")
    expect(rows.filter(has_text="train-27")).to_contain_text("exit code 137")
    expect(rows.filter(has_text="train-24")).to_contain_text("3 frames were lost")
    expect(rows.filter(has_text="train-25").locator(".tag.inherited")).to_have_text("recalled")
    expect(rows.filter(has_text="train-13").locator(".tag:not(.inherited)")).to_have_text("release=v3")
    assert "token" not in page.url

    page.get_by_placeholder("Filter").click()
    page.keyboard.type("lr>=0.1")
    expect(rows).to_have_count(6)
    page.get_by_role("button", name="loss").click()
    expect(rows.first).to_contain_text("train-24")
    page.get_by_text("Columns").click()
    page.get_by_label("epochs").click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Plot").click()
    page.get_by_label("Vertical axis").select_option("metric.loss")
    expect(page.locator(".plot a").first).to_have_attribute("aria-label", "job/train-29: loss 0.7367 at lr 0.3")

    page.reload()
    expect(page.locator(".plot circle")).to_have_count(5)
    expect(card(page, "Plot")).to_contain_text("for lack of a value: 1 run")
    expect(page.locator("thead")).to_contain_text("epochs")
    expect(rows.last).to_contain_text("train-27")
    for name in ("train-25", "train-28"):
        page.get_by_label(f"Compare job/{name}").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".cause")).to_contain_text("data: pvc://data/clean/shard-2")
    expect(page.locator(".pair", has_text="warmup_steps").locator("pre")).to_have_text(["100", "900"])
    expect(page.locator(".diff pre.removed")).to_contain_text("dropout=0.1")
    expect(page.locator(".diff pre.added")).to_contain_text("dropout=0.5")


def test_the_keyboard_alone_leads_from_a_run_to_any_file_and_its_models(site, page):
    page.goto(site.link)
    expect(page.locator(".runs")).to_be_visible()
    keyboard = page.keyboard
    keyboard.press("/")
    keyboard.type("job/prepare")
    keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("job/prepare")
    for key in ["Tab"] * 4 + ["Enter"]:
        keyboard.press(key)
    outputs = page.get_by_role("tree", name="Outputs")
    expect(outputs).to_contain_text("tokenizer.json")
    for _ in range(5):
        keyboard.press("Tab")
    expect(outputs).to_be_focused()
    keyboard.press("ArrowDown")
    keyboard.press("ArrowRight")
    expect(outputs).to_contain_text("shard-000")
    for key in ["End", "ArrowUp"]:
        keyboard.press(key)
    expect(outputs.locator(".active")).to_contain_text("shard-299")
    assert outputs.get_by_role("treeitem").count() < 50
    keyboard.press("Enter")
    expect(card(page, "Made by")).to_contain_text("job/prepare")
    expect(card(page, "Read by").locator("tr")).to_have_text([re.compile("job/train-29.*rank 1")])
    expect(card(page, "Models that it affects").locator(".uri")).to_have_text([scenario.model(29).uri])
    page.go_back()
    expect(outputs.locator(".active", has_text="shard-299")).to_be_in_viewport()


def test_a_run_shows_its_code_and_environment_and_a_file_its_tags_and_versions(site, page):
    page.goto(f"{site.link}#/run?id=job/train-25")
    expect(card(page, "Tags")).to_contain_text(f"inherited from {shard(250).uri}")
    page.get_by_role("link", name="Code and config").click()
    page.get_by_role("link", name="train.py").click()
    expect(page.locator(".source")).to_contain_text("dropout=0.1")
    page.get_by_role("link", name="Environment").click()
    expect(card(page, "Packages")).to_contain_text("2.9.1")
    expect(card(page, "Connections")).to_contain_text(re.compile("db.internal:5432.*not explained"))

    find(page, scenario.model(25).sha256[:10])
    expect(card(page, "Tags")).to_contain_text("It holds personal data")
    find(page, "/data/report.html")
    expect(card(page, "Made by")).to_contain_text("evaluate-second")
    card(page, "Versions").get_by_role("link").click()
    expect(card(page, "Made by")).to_contain_text("evaluate-first")
    card(page, "Made by").get_by_role("link").click()
    expect(card(page, "Command").locator("dd")).to_have_text("python score.py")
    find(page, "評価用")
    expect(card(page, "File")).to_contain_text(scenario.JAPANESE)
    find(page, "onerror")
    expect(page.locator("h1")).to_have_text(SHOWN_HOSTILE)
    page.reload()
    expect(card(page, "Read by").locator("tr")).to_have_count(2)
    page.goto(site.link.replace("token=", "token=of-an-earlier-start") + "#/search?q=train-07")
    expect(card(page, "Runs")).to_contain_text("job/train-07")


def test_the_graph_opens_step_by_step(site, page):
    page.goto(f"{site.link}#/graph?id=job/prepare")
    runs = page.locator(".node.run")
    expect(runs).to_have_count(9)
    page.get_by_label("23 more runs downstream of job/prepare").click()
    expect(runs).to_have_count(32)
    expect(box(page, "job/train-07")).to_contain_text(re.compile(r"lr=1e-4\s+batch-size=64"))
    assert box(page, "job/train-07").locator("b").bounding_box()["height"] >= 15
    page.get_by_label("Show what job/train-13 wrote").click()
    expect(box(page, "job/evaluate")).to_have_count(2)
    page.go_back()
    expect(box(page, "job/evaluate")).to_have_count(0)

    frame = page.locator(".frame")
    frame.evaluate("frame => frame.scrollTo(0, 500)")
    page.mouse.move(10, 400)
    page.mouse.down()
    page.mouse.move(10, 300)
    page.mouse.up()
    assert frame.evaluate("frame => frame.scrollTop") == 600
    page.get_by_role("button", name="Fit").click()
    expect(runs.first).to_be_in_viewport()
    expect(runs.last).to_be_in_viewport()


def test_every_view_fits_a_phone_and_the_theme_is_kept(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.link)
    page.get_by_label("light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    views = {
        "runs?plot=1": "circle",
        "run?id=job/evaluate-first": ".copyable",
        "run?id=job/evaluate-first&tab=files": ".row .size",
        f"file?uri=pvc:/{scenario.LONG_NAMES[0]}": "td",
        "compare?a=job/train-25&b=job/train-28": ".diff",
        f"graph?id=job/merge&show={site.ids['merge']}": ".panel",
        "run?id=nothing": "[role=alert]",
    }
    for address, last in views.items():
        page.goto(f"{page.url.partition('#')[0]}#/{address}")
        expect(page.locator(last).first).to_be_visible()
        assert page.evaluate("[document.body, document.querySelector('main')].every(it => it.scrollWidth <= 390)")
    expect(page.get_by_role("alert")).to_contain_text('List the runs with "kubectl lineage runs"')


def test_an_empty_store_says_what_to_do_fills_by_itself_and_says_when_it_may_be_stale(lineage, serving, page):
    lineage.env["KUBECTL_LINEAGE_REMOTE"] = str(lineage.cwd / "team")
    with serving(lineage) as link:
        page.clock.install()
        page.goto(link)
        expect(page.locator(".empty")).to_contain_text("kubectl lineage apply")
        expect(page.locator(".notice")).to_contain_text("never been synced")
        History(lineage).add("first", [], [file("/data/model.pt", "model")])
        page.clock.fast_forward(6000)
        expect(page.locator(".runs")).to_contain_text("job/first")
    page.clock.fast_forward(6000)
    expect(page.locator(".notice")).to_contain_text("server is not answering")


def test_offline_a_file_in_a_folder_has_its_own_details_and_readers(open_offline, page):
    open_offline()
    panel, readers = page.locator(".panel"), page.locator(".panel tr", has_text="job/train")
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".node.run")).to_have_count(34)
    for name in ("/data/clean/shard-250.parquet", shard(250).sha256):
        find(page, name)
        expect(panel).to_contain_text(shard(250).uri)
        expect(readers).to_have_text([re.compile("job/train-25.*rank 0")])
        expect(panel.locator(".tag")).to_have_text("recalled")
        expect(box(page, "job/train-25").locator(".tag.inherited")).to_have_text("recalled")
        expect(page.locator(".node.run:not(.dim) b")).to_have_text(["job/prepare", "job/train-25"])
        find(page, shard(250).sha256[:12] + "0000")
        expect(page.locator(".empty")).to_contain_text("Nothing in this page matches")

    find(page, "tokenizer.json")
    expect(readers).to_have_count(30)
    page.get_by_label("22 more runs downstream").click()
    expect(page.locator(".node.run:not(.dim)")).to_have_count(31)
    expect(page.locator(".node.selected")).to_contain_text("tokenizer.json")
    assert len(set(page.locator(".node .settings").all_text_contents())) == 30

    find(page, "job/train-27")
    expect(panel).to_contain_text("exit code 137")
    page.get_by_label("Close").click()
    expect(panel).to_be_hidden()
    expect(box(page, "job/train-27").locator(".body")).to_be_focused()
    page.get_by_role("button", name="May be incomplete").click()
    expect(panel).to_contain_text("3 frames were lost")
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    assert "dropout" not in page.content() and "personal data" not in page.content()


def test_offline_names_fit_and_what_is_only_a_part_says_so(open_offline, page):
    open_offline("job/evaluate-first")
    panel = page.locator(".panel")
    expect(box(page, "clean/")).to_contain_text("10 of 300 files")
    for name in (scenario.JAPANESE, *scenario.LONG_NAMES):
        body = box(page, name.rpartition("/")[2]).locator(".body")
        assert body.evaluate("it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight")
    body.click()
    page.get_by_label("Copy URI").click()
    assert eventually(lambda: page.evaluate("navigator.clipboard.readText()")) == f"pvc:/{scenario.LONG_NAMES[1]}"
    box(page, "onerror").click()
    expect(panel.locator("h2")).to_have_text(SHOWN_HOSTILE)
    page.keyboard.press("Escape")

    box(page, "job/evaluate-first").click()
    expect(panel).to_contain_text(re.compile(r"cut: [\d,]+ more characters"))
    expect(page.locator(".node.selected")).to_be_in_viewport(ratio=0.99)
    clicked = page.locator(".node.selected").bounding_box()
    assert clicked["x"] + clicked["width"] <= panel.bounding_box()["x"]


PREPARE = """
import os
s3.download_file(BUCKET, "raw.csv", "/tmp/raw.csv")
os.mkdir("/data/images")
for number in range(1500):
    open(f"/data/images/{number:05}.jpg", "w").write(str(number) * 50)
"""
TRAIN = """
import os
rank = int(os.environ["JOB_COMPLETION_INDEX"])
for number in range(rank, 1500, 2):
    open(f"/data/images/{number:05}.jpg").read()
open(f"/data/model-{rank}.pt", "w").write(f"weights {rank} " * 50)
"""


def test_real_pods_with_ranks_objects_and_rollups_can_be_browsed(klineage, namespace, serving, page, open_offline):
    namespace.claim("data")
    with running_minio(on_node=True) as minio:
        bucket = minio.bucket({"raw.csv": b"a,b\n" * 100})
        script, container = CLIENT + PREPARE.replace("BUCKET", json.dumps(bucket)), {"env": minio.pod_env}
        klineage.apply(job("prepare", script, claims=["data"], packages=True, container=container))
    ranks = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    klineage.apply(job("train", TRAIN, claims=["data"], **ranks), "--log-budget=32Ki")

    with serving(klineage) as link:
        page.goto(link)
        page.get_by_role("link", name="job/train").click()
        expect(card(page, "Tasks").locator("tbody tr")).to_have_count(2)
        page.get_by_role("link", name="Files", exact=True).click()
        expect(card(page, "Inputs")).to_contain_text("rolled up")
        expect(card(page, "Inputs").locator("header")).to_contain_text("1,500 files")
        find(page, "01499.jpg")
        expect(card(page, "Made by")).to_contain_text("job/prepare")
        expect(card(page, "Read by").locator("tr")).to_have_text([re.compile("job/train.*rank 1")])
        find(page, f"s3://{bucket}/raw.csv")
        expect(card(page, "File")).to_contain_text("ETag")
        expect(card(page, "Models that it affects").locator("tr")).to_have_count(2)
        page.get_by_role("main").get_by_role("link", name="Graph").click()
        expect(box(page, "job/train")).to_contain_text("2 tasks")
        page.goto("about:blank")

    open_offline(plugin=klineage)
    find(page, "01499.jpg")
    expect(page.locator(".panel tr", has_text="job/train")).to_contain_text("rank 1")
