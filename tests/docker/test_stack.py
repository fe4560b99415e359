"""`make up`, `down`, `reset` and `demo`, with their own ports and folder."""

import json
import os
import re
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml
from daemon import Daemon
from local_kafka import free_ports
from ports import VARIABLES, is_free

ROOT = Path(__file__).parents[2]


@pytest.fixture
def ports():
    return dict(zip(VARIABLES, free_ports(len(VARIABLES)), strict=True))


@pytest.fixture
def stack(tmp_path, ports):
    """Runs what the Makefile's targets run, without their installing anything."""
    own = {VARIABLES[part]: str(port) for part, port in ports.items()} | {"STACK": "local", "STACK_DIR": str(tmp_path)}

    def run(action, **variables):
        command = [sys.executable, ROOT / "docker/stack.py", action]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | own | variables, capture_output=True, text=True)

    yield run
    run("down")


def ranked(ports):
    body = json.dumps({"user_id": "u1", "item_ids": ["i1", "i2"]}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{ports['serve']}/rank", body, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as answer:
        return {item["item_id"]: item["score"] for item in json.load(answer)["items"]}


def assert_finds_what_was_planted(demo):
    assert demo.returncode == 0, demo.stderr
    for row in "Examination of slot 10", "Anchoring", "Own-playlist lift":
        planted, naive, estimate = map(float, re.search(rf"{row}\s+(\S+)\s+(\S+)\s+(\S+)", demo.stdout).groups())
        assert abs(estimate - planted) < 0.04 < abs(naive - planted)
    before, after = re.search(r"Rank correlation.*?: (\S+)\s+before,\s+(\S+)\s+after", demo.stdout).groups()
    assert float(after) > float(before)


@pytest.mark.kafka
@pytest.mark.timeout(600)
def test_the_demo_starts_everything_and_down_keeps_the_data(stack, ports, tmp_path):
    demo = stack("demo")
    assert_finds_what_was_planted(demo)
    assert "went through Kafka" in demo.stdout
    assert f"http://127.0.0.1:{ports['dashboard']}" in demo.stdout
    assert '"message":"ready"' in (tmp_path / "local/worker.log").read_text()
    assert "worker.log" in stack("logs").stdout
    assert "Starting" not in stack("up").stdout
    learnt = ranked(ports)

    assert stack("down").returncode == 0
    assert all(map(is_free, ports.values()))

    assert "in an earlier run" in stack("demo").stdout
    assert ranked(ports) == pytest.approx(learnt, rel=0.01)

    assert stack("reset").returncode == 0
    assert all(map(is_free, ports.values()))
    assert list(tmp_path.iterdir()) == []


def test_with_neither_docker_nor_java_the_demo_replays_and_up_gives_the_remedy(stack, tmp_path):
    bare = {"PATH": str(tmp_path), "STACK": ""}
    demo = stack("demo", **bare)
    assert_finds_what_was_planted(demo)
    assert "neither Docker nor Java" in demo.stdout
    assert re.fullmatch(r"Kafka needs Docker, or Java.*install.*\n", stack("up", **bare).stderr)


@pytest.mark.kafka
def test_a_busy_port_gets_one_line_and_nothing_is_started(stack, ports, tmp_path):
    with socket.create_server(("127.0.0.1", ports["dashboard"])):
        refused = stack("up")
    assert refused.returncode == 1
    assert re.fullmatch(rf"Port {ports['dashboard']} is busy.*make up DASHBOARD_PORT=\d+`.\n", refused.stderr)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.kafka
def test_a_worker_that_cannot_start_is_quoted_and_leaves_no_broker_behind(stack, ports):
    failed = stack("up", UNSKEW_GRACE_S="soon")
    assert failed.returncode == 1
    assert "grace_s" in failed.stderr
    assert is_free(ports["kafka"])


def test_down_spares_a_process_that_has_taken_over_a_recorded_id(stack, tmp_path):
    (tmp_path / "local").mkdir()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        Daemon(tmp_path / "local", "worker").record.write_text(json.dumps({"pid": bystander.pid, "port": 1}))
        assert stack("down").returncode == 0
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_the_containers_match_the_local_broker_and_publish_on_loopback_only():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    version = services["kafka"]["image"].removeprefix("apache/kafka:")
    assert f"<version>{version}</version>" in (ROOT / "docker/pom.xml").read_text()
    for part, variable in VARIABLES.items():
        (published,) = services[part]["ports"]
        assert published.startswith(f"127.0.0.1:${{{variable}:-")
