"""The page in real Chromium, over a real worker."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import Service
from local_kafka import free_ports
from local_stack import answers
from playwright.sync_api import expect, sync_playwright
from rich.console import Console
from traffic import traffic

from unskew.evaluation.summary import counts_table
from unskew.schemas.biases import Bias
from unskew.serving.dashboard.charts import Chart
from unskew.serving.dashboard.items import Listed
from unskew.serving.dashboard.page import movers, popularity_chart, render
from unskew.serving.status.overview import Overview

UNSKEW = Path(sys.executable).with_name("unskew")
MARKUP = "<img src=x onerror=alert(1)>[bold]"
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


@pytest.fixture
def service(broker, tmp_path):
    with Service(broker.address, tmp_path) as service:
        yield service


@pytest.fixture
def dashboard(service):
    (port,) = free_ports(1)
    with subprocess.Popen([UNSKEW, "dashboard", "--port", str(port)], env=os.environ | service.variables) as process:
        try:
            service.until(lambda: answers(port, "livez"))
            yield process, f"http://127.0.0.1:{port}/"
        finally:
            process.kill()


def status(service, *options):
    environment = os.environ | service.variables | {"COLUMNS": "200"}
    return subprocess.run([UNSKEW, "status", *options], env=environment, capture_output=True, text=True)


def test_the_page_and_the_status_follow_a_service_from_before_it_starts_until_after_it_stops(service, dashboard, page):
    server, address = dashboard
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(address)
    expect(page.locator("main .problem")).to_contain_text("start a worker")
    assert "start a worker" in status(service).stderr

    sent = traffic(3000)
    for impression in sent.of("impressions"):
        impression["surface"] = MARKUP
    service.send([*sent.events, ("plays", b"{}")])
    service.close_lists()
    expect(page.locator("#health")).to_contain_text(re.compile(rf"Lag\s*{len(sent.events) + 1:,}\s*events"))

    workers = service.start(), service.start()
    expect(page.locator("#health")).to_contain_text(f"{len(sent.events):,} events in all", timeout=200_000)
    expect(page.locator("#health")).to_contain_text(re.compile(r"Lag\s*0\s*events.*Dead letters\s*1", re.DOTALL))
    expect(page.locator(".position h2")).to_have_text(f"Position: {MARKUP} randomized")
    for shape in ".band", ".line.estimate", ".line.naive":
        expect(page.locator(f".position svg {shape}")).to_be_visible()
    expect(page.locator("#popularity")).to_contain_text("200 items")
    expect(page.locator("#movers td.id").first).to_have_text(re.compile(r"i\d+"))
    expect(page.locator("#biases tr", has_text="own_playlist")).to_contain_text(
        re.compile("unidentified.*laylist", re.S)
    )
    expect(page.locator("header span")).to_have_text("2 workers")
    assert page.locator("img").count() == 0
    assert errors == []
    assert all(url.startswith(address) for url in requests)

    shown = json.loads(status(service, "--json").stdout)
    assert [worker["partitions"] for worker in shown["workers"]] == [2, 2]
    assert sum(worker["learns"] for worker in shown["workers"]) == 1
    running = status(service)
    assert running.returncode == 0
    assert all(text in running.stdout for text in ("2 workers", "worker-1", "3,000 lists", MARKUP))

    assert [worker.stop() for worker in workers] == [0, 0]
    expect(page.locator("header span")).to_have_text("no worker is running")
    assert status(service).returncode == 1
    server.terminate()
    expect(page.locator("#stale")).to_be_visible()


def test_a_foreign_name_for_this_address_is_refused(dashboard, page):
    _, address = dashboard
    assert page.request.get(address, headers={"Host": "other.example"}).status == 403
    assert page.request.get(address, headers={"Host": "localhost:1"}).status == 200


def test_every_text_from_the_logs_stays_text(page):
    overview = Overview(
        status={"dead": {MARKUP: 1}}, biases=[Bias("position", MARKUP, "unidentified", advice=f"Shuffle {MARKUP}")]
    )
    page.set_content(render(overview, [], [Listed(MARKUP, 2, 1), Listed("b", 1, 2)], ""))
    for part in "#movers", "#biases", "#dead", ".position":
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_movers_are_ordered_by_the_factor_of_their_change_and_ties_do_not_move():
    raw_scores = [3, 5, 6, 1, 2, 4]
    found = movers([Listed(f"i{n}", 6 - n, raw) for n, raw in enumerate(raw_scores)] + [Listed("unscored")])
    moved = {title: [(item.item_id, *ranks) for item, *ranks in rows] for title, rows in found.items()}
    assert moved == {"Raised most": [("i0", 4, 1), ("i3", 6, 4)], "Lowered most": [("i2", 1, 3), ("i5", 3, 6)]}
    assert not any(movers([Listed("a", 1, 7), Listed("b", 1, 7)]).values())


def test_the_popularity_curve_gives_the_share_that_the_top_items_hold():
    chart = popularity_chart([Listed(str(n), popularity=share) for n, share in enumerate([0.1, 0.7, 0.1, 0.1])])
    assert [chart.lines["estimate"][percent] for percent in (0, 25, 50, 100)] == pytest.approx([0, 70, 80, 100])


def test_a_slot_with_no_estimate_is_a_gap_in_the_line():
    line = [1, 0.5, None, 0]
    assert Chart([1, 2, 3, 4], {"estimate": line}).path(line) == "M44.0,10.0 165.3,90.0h0M408.0,170.0h0"


def test_throughput_is_taken_between_announcements_and_never_across_a_rebuild():
    def at(ms, lists):
        return Overview(status={"published_at": ms, "counts": {"lists": lists, "joined": ms}})

    assert at(3000, 900).rate_since(at(1000, 100)) == 400
    assert at(1000, 100).rate_since(at(1000, 100)) is None
    assert at(3000, 5).rate_since(at(1000, 100)) is None


def test_what_waits_and_what_was_forgotten_is_said():
    console, status = Console(record=True, width=200), {"counts": {}, "dead": {}, "open_lists": 200, "waiting_plays": 3}
    console.print(counts_table(status | {"forgotten": {"items": 26_650}, "failures": {"halo": "ValueError()"}}))
    printed = console.export_text()
    assert "200 lists, for their window, 3 plays" in printed
    assert "26,650 rows of items" in printed and "memory.mib" in printed and "halo, after ValueError()" in printed
