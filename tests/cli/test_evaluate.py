"""`unskew evaluate` on files, and its report in real Chromium."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from simulated import only
from typer.testing import CliRunner

from unskew.cli.main import app
from unskew.schemas.errors import UnskewError

MARKUP = "<img src=x onerror=alert(1)>[bold]"
PLAY = '{"timestamp": 1700000000000, "user_id": "u", "item_id": "i"}\n'


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], env={"COLUMNS": "200"}, catch_exceptions=False)


@pytest.fixture(scope="module")
def frames():
    frames = only(lists=3000, ratings=1500, position=1, shuffled_share=0.3, ranker_noise=(0.5, 1)).frames
    lists = frames["impressions"].with_columns(pl.col("ranker") + MARKUP, surface=pl.lit(MARKUP))
    return frames | {"impressions": lists}


@pytest.fixture
def folder(frames, tmp_path):
    for kind, frame in frames.items():
        frame.write_ndjson(tmp_path / f"{kind}.jsonl")
    return tmp_path


def test_the_report_stands_alone_and_names_stay_text(folder):
    printed = run(folder, "--out", folder / "new").stdout
    assert f"v1{MARKUP}" in printed
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (folder / "new/evaluation.html").as_uri())
        assert requests == [address]
        assert f"Verdict: {page.inner_text('#verdict h2')}" in printed
        assert f"v1{MARKUP}" in page.inner_text("#rankers")
        assert page.locator("img, script").count() == 0
        assert page.locator("#shuffled svg circle").count() >= 8
        assert page.evaluate("[...document.querySelectorAll('.scrolls')].every(e => e.scrollWidth <= e.clientWidth)")


def test_order_and_format_do_not_matter(frames, folder):
    (other := folder / "other").mkdir()
    for kind, frame in frames.items():
        frame.sample(fraction=1, shuffle=True, seed=0).write_parquet(other / f"{kind}.parquet")
    first, second = (json.loads(run(source, "--json", "--out", folder).stdout) for source in (folder, other))
    assert first["counts"]["lists"] == 3000
    assert first["verdict"] == second["verdict"]
    assert first["verdict"]["track"] in first["tracks"]


def test_one_event_is_not_enough_and_malformed_ones_are_counted(tmp_path):
    (tmp_path / "plays.jsonl").write_text(PLAY + '{"user_id": "u"}\n')
    printed = run(tmp_path, "--out", tmp_path).stdout
    assert "1 malformed" in printed
    assert "Verdict: These logs cannot tell" in printed
    assert "Nothing could be tested" in (tmp_path / "evaluation.html").read_text()


def test_logs_with_no_valid_event_are_an_error_that_says_why(tmp_path):
    (tmp_path / "plays.jsonl").write_text('{"user_id": "u", "item_id": "i"}\n')
    with pytest.raises(UnskewError, match="timestamp"):
        run(tmp_path, "--out", tmp_path)


def test_the_report_never_overwrites_a_log(tmp_path):
    (plays := tmp_path / "plays.jsonl").write_text(PLAY)
    with pytest.raises(UnskewError, match="ends in"):
        run(tmp_path, "--out", plays)
    assert plays.read_text() == PLAY
