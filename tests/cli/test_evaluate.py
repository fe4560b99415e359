"""`unskew evaluate` on files, and its report in real Chromium."""

import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from services.searches import SERVICES
from simulated import only
from typer.testing import CliRunner

import unskew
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
        defined = page.locator("#shuffled dt").all_inner_texts()
        assert {*page.locator("#shuffled table").last.locator("th").all_inner_texts()[1:], "COEC"} <= set(defined)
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


@pytest.fixture(scope="module")
def searches():
    """With a purchase a day after some clicks."""
    slots = SERVICES["plain"](0, 30_000, 0.15).frame
    lists = slots.group_by("impression_id").agg(
        pl.first("user_id", "timestamp"),
        item_ids="item_id",
        shuffled=pl.when(pl.first("shuffled")).then(pl.lit([list(range(1, 11))])).first(),
    )
    clicks = slots.filter("click").select("impression_id", "user_id", "item_id", "timestamp")
    purchases = slots.filter(pl.col("value") > 0).select(
        "impression_id", "user_id", "item_id", pl.col("timestamp") + 86_400_000, "value", action=pl.lit("buy")
    )
    return slots, {"impressions": lists, "plays": pl.concat([clicks, purchases], how="diagonal")}


@pytest.fixture
def shop(searches, tmp_path):
    for kind, frame in searches[1].items():
        frame.write_ndjson(tmp_path / f"{kind}.jsonl")
    (tmp_path / "unskew.toml").write_text("[conversions.buy]\nwindow_days = 2\n")
    return tmp_path


def test_candidates_get_the_lift_that_compare_gives_and_the_best_is_recommended(searches, shop):
    slots = searches[0]
    scores = slots.select("impression_id", "item_id", score="new_score")
    scores.write_parquet(shop / "new.parquet")
    scores.with_columns(-pl.col("score")).sample(fraction=1, shuffle=True, seed=0).write_csv(shop / "reversed.csv")
    scores.with_columns(pl.col("item_id") + 10**6).head(100).write_ndjson(shop / "other.jsonl")
    files = {"new": "new.parquet", "reversed": "reversed.csv", MARKUP.replace("=", " "): "other.jsonl"}
    candidates = [f"--candidate={name}={shop / file}" for name, file in files.items()]
    found = json.loads(run(shop, *candidates, "--json", "--out", shop, "--config", shop / "unskew.toml").stdout)
    new, reversed_, other = found["candidates"].values()
    lift = unskew.fit(slots, ranker_score=None).compare(slots, "new_score")
    assert (new["lift"], new["value"]["lift"]) == pytest.approx((lift.lift, lift.value.lift), abs=0.005)
    assert reversed_["high"] < -0.1 and "No list has a score" in other["refusal"]
    assert [found["decision"][key] for key in ("answer", "option", "outcome")] == ["yes", "new", "conversion value"]
    page = (shop / "evaluation.html").read_text()
    assert (
        f"Yes: +{found['decision']['lift']:.1%} conversion value with the ranker “new”" in page and "A/B test" in page
    )
    assert "100% of the scores of &lt;img" in page and "<img" not in page


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("impression_id,item_id,rank\n1,2,3", "no column 'score'"),
        ("impression_id,item_id,score\n1,2,3\n1,3,high", "line 3 .* no number"),
        ("impression_id,item_id,score\n1,,3", "line 2 .* item_id"),
        ("impression_id,item_id,score\n1,2,3\n1,4,3\n1,2,5", "two scores, on lines 2 and 4"),
        ("impression_id,item_id,score\n1,2,0,5", "more cells"),
        ('{"impression_id": 1, "score": 2}', "line 1 .*item_id"),
        ("", "no scores"),
    ],
)
def test_a_bad_candidate_is_refused_before_the_logs_are_read(tmp_path, text, words):
    (tmp_path / "scores").write_text(text)
    with pytest.raises(UnskewError, match=words):
        run(tmp_path, "--candidate", f"new={tmp_path / 'scores'}")
    with pytest.raises(UnskewError, match="new=scores"):
        run(tmp_path, "--candidate", tmp_path / "scores")


def test_a_handful_of_lists_gets_no_metric_and_many_refusals_get_a_warning(frames, tmp_path):
    frames["impressions"].with_columns(
        timestamp=pl.when(pl.int_range(pl.len()) % 150 == 0).then("timestamp")
    ).write_ndjson(tmp_path / "impressions.jsonl")
    frames["plays"].write_ndjson(tmp_path / "plays.jsonl")
    printed = " ".join(run(tmp_path, "--out", tmp_path).stdout.split())
    assert "Verdict: These logs cannot tell" in printed and "Warning: 2,980 events" in printed
    assert not {"shuffled", "lists"} & set(json.loads(run(tmp_path, "--json", "--out", tmp_path).stdout)["tracks"])
