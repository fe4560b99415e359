"""The documented formula and shuffle, the published test vectors and the product all agree."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from score_records import reader_of

from unskew.serving.shuffle import shuffle

DOCS = Path(__file__).parents[2] / "docs"
VECTORS = json.loads((DOCS / "test-vectors.json").read_text())
JAVA = """
import java.nio.*; import java.nio.charset.*; import java.security.*; import java.util.*; import java.util.stream.*;
class Check {
    %s
    static void show(String letters, String key, double share, String method, int depth, int first) throws Exception {
        List<String> items = Arrays.asList(letters.split(""));
        System.out.println(shuffle(items, key, share, method, depth, first) + String.join("", items));
    }
    public static void main(String[] arguments) throws Exception { %s }
}
"""
ARGUMENTS = ("key", "share", "method", "depth", "first_slot")
every_service = pytest.mark.parametrize("case", VECTORS["scores"], ids=lambda case: case["name"])


def documented(page, language, holding):
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return next(block for block in blocks if holding in block)


@every_service
def test_the_reader_gives_the_published_scores(case):
    reader = reader_of(*case["records"])
    for pair in case["pairs"]:
        scores = reader.scores(pair["user_id"], [pair["item_id"]])
        given = {name: values[0] for name, values in scores.items() if not math.isnan(values[0])}
        assert given == pytest.approx(pair["expected"], rel=1e-6)


@every_service
def test_the_documented_formula_gives_the_published_scores(case):
    exec(documented("formula.md", "python", "def score"), page := {})
    model, *records = case["records"]
    vectors = {record["key"]: record["vectors"] for record in records if record["generation"] == model["generation"]}
    for pair in case["pairs"]:
        user, item = vectors.get(f"user:{pair['user_id']}", {}), vectors.get(f"item:{pair['item_id']}", {})
        for prefix in ("", "raw_"):
            assert page["score"](model, user, item, prefix) == pytest.approx(pair["expected"][f"{prefix}score"])


def test_the_shuffle_gives_the_published_lists():
    for case in VECTORS["shuffles"]:
        assert shuffle(case["items"], **{name: case[name] for name in ARGUMENTS}) == (case["shown"], case["shuffled"])


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a Java compiler")
def test_the_documented_java_gives_the_published_lists(tmp_path):
    cases = VECTORS["shuffles"]
    calls = (json.dumps(["".join(case["items"]), *(case[name] for name in ARGUMENTS)])[1:-1] for case in cases)
    (tmp_path / "Check.java").write_text(
        JAVA % (documented("ranking.md", "java", "shuffle"), "".join(f"show({c});" for c in calls))
    )
    printed = subprocess.run(["java", "Check.java"], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.splitlines() == [f"{c['shuffled']}{''.join(c['shown'])}" for c in cases], printed.stderr
