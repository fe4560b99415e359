"""The reader's speed and memory, and the latency of every HTTP route.

    python benchmarks/serving.py [reader] [serve] [following] [monitor] [--size 1000000]

The records are those of a simulated service with all three signals and every profile field, repeated under new ids.
`following` times `unskew serve` and `unskew dashboard` on a topic, with at most 50,000 items and as many users.
`monitor` times an idle worker's own routes.
"""

import argparse
import http.client
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import orjson

sys.path.insert(0, str(Path(__file__).parents[1] / "docker"))
from local_kafka import Broker, free_ports

UNSKEW = Path(sys.executable).with_name("unskew")
POLICIES = {"popularity": {}, "amplification": {"above": 0.1}, "calibration": {}, "anchors": {}, "exploration": {}}
MOST_CALLS, MOST_S = 3000, 2
FOLLOWED, UPDATES_PER_S = 50_000, 2000


def write_records(folder, size):
    subprocess.run([UNSKEW, "replay", folder / "in", "--out", folder / "out"], check=True, capture_output=True)
    model, *records = map(orjson.loads, (folder / "out" / "scores.jsonl").read_bytes().splitlines())
    with (folder / "scores.jsonl").open("wb") as file:
        file.write(orjson.dumps(model) + b"\n")
        for kind in ("item", "user"):
            for n, record in enumerate(islice(cycle([r for r in records if f"{kind}_id" in r]), size)):
                renamed = {"key": f"{kind}:{kind[0]}{n}", f"{kind}_id": f"{kind[0]}{n}"}
                tags = {"tags": [f"tag{random.randrange(1000)}" for _ in range(3)]} if kind == "item" else {}
                file.write(orjson.dumps(record | renamed | tags) + b"\n")
    return folder / "scores.jsonl"


def request(size, candidates=0, **more):
    """Ids drawn anew each time, so that they are not in the processor's cache."""
    items = {"item_ids": [f"i{n}" for n in random.choices(range(size), k=candidates)]} if candidates else {}
    return {"user_id": f"u{random.randrange(size)}"} | items | more


def explanation(size):
    return request(size, item_id=f"i{random.randrange(size)}")


def report(what, call, arguments=dict):
    waits, deadline = [], time.monotonic() + MOST_S
    while len(waits) < MOST_CALLS and time.monotonic() < deadline:
        given, start = arguments(), time.perf_counter()
        call(**given)
        waits.append(time.perf_counter() - start)
    median, p99 = 1000 * np.percentile(waits, (50, 99))
    print(f"{what:56} median {median:7.2f} ms, p99 {p99:7.2f} ms of {len(waits):,} calls", flush=True)


class Server:
    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(self, path, body=None):
        self._connection.request("GET" if body is None else "POST", path, body)
        response = self._connection.getresponse()
        text = response.read()
        if response.status != 200:
            raise ConnectionError(f"{path} gave {response.status}: {text[:200]!r}")
        return text

    def wait_for(self, path, text=b""):
        for _ in range(1200):
            with suppress(ConnectionError):
                if text in self.ask(path):
                    return
            self._connection.close()
            time.sleep(0.1)
        raise SystemExit(f"{path} never gave {text!r}")

    def get(self, *paths):
        for path in paths:
            report(f"GET {path}", partial(self.ask, path))

    def post(self, path, what, body):
        report(f"POST {path}{what}", partial(self.ask, path), lambda: {"body": orjson.dumps(body())})


@contextmanager
def running(command, *arguments, **variables):
    (port,), started = free_ports(1), time.monotonic()
    variables |= {"UNSKEW_MONITOR_PORT": str(port)}
    arguments += () if command == "worker" else ("--port", str(port))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([UNSKEW, command, *arguments], env=os.environ | variables, **quiet) as process:
        try:
            (server := Server(port)).wait_for("/readyz")
            print(f"unskew {command}: ready in {time.monotonic() - started:.1f} s")
            yield server
            print(f"unskew {command}: peak {peak_mib(process.pid):.0f} MiB")
        finally:
            process.terminate()


def peak_mib(pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if "HWM" in line) / 1024


def reader(folder, size):
    from unskew.serving.reader import Reader

    path, start = write_records(folder, size), time.monotonic()
    scores = Reader.open(path)
    print(f"{size:,} items and users: opened in {time.monotonic() - start:.1f} s, peak {peak_mib():.0f} MiB")
    report("score, 500 candidates", scores.score, lambda: request(size, 500))
    report("rank, the best 10 of 500", scores.rank, lambda: request(size, 500, limit=10))
    report("the same, all five policies", scores.rank, lambda: request(size, 500, limit=10, policies=POLICIES))
    report("explain", scores.explain, lambda: explanation(size))
    report("top 10 of the catalogue", scores.top, lambda: request(size))


def serve(folder, size):
    with running("serve", write_records(folder, size)) as server:
        for candidates in 100, 10_000:
            asked = partial(request, size, candidates)
            server.post("/score", f", {candidates:,} candidates", asked)
            server.post("/rank", f", {candidates:,} candidates", asked)
            with_policies = partial(asked, limit=10, policies=POLICIES)
            server.post("/rank", f", the best 10 of {candidates:,}, all five policies", with_policies)
        server.post("/top", "", lambda: request(size))
        server.post("/top", ", all five policies", lambda: request(size, policies=POLICIES))
        server.post("/explain", "", lambda: explanation(size))
        server.get("/status", "/openapi.json", "/livez", "/readyz")


def following(folder, size):
    """Records keep arriving in a burst each second, as from a worker."""
    from kafka import KafkaProducer

    from unskew.schemas.settings import Settings
    from unskew.streams.topics import ensure_topics

    lines = write_records(folder, size := min(size, FOLLOWED)).read_bytes().splitlines()
    records, done = [(orjson.loads(line)["key"].encode(), line) for line in lines], threading.Event()
    with Broker(folder / "following") as broker, KafkaProducer(bootstrap_servers=broker.address) as producer:

        def send(some):
            for key, value in some:
                producer.send("unskew.scores", key=key, value=value)
            producer.flush()

        def update():
            while not done.wait(1):
                send(random.sample(records, min(UPDATES_PER_S, len(records))))

        ensure_topics(Settings(brokers=broker.address))
        send(records)
        print(f"{len(records):,} records on the topic, and {UPDATES_PER_S:,} updates a second")
        threading.Thread(target=update, daemon=True).start()
        with running("serve", UNSKEW_BROKERS=broker.address) as server:
            server.post("/rank", ", 100 candidates", lambda: request(size, 100))
        with running("dashboard", UNSKEW_BROKERS=broker.address) as server:
            server.wait_for("/", f"{size:,} items".encode())
            server.get("/", "/page.css", "/refresh.js", "/livez", "/readyz")
        done.set()


def monitor(folder, size):
    with Broker(folder / "monitor") as broker:
        variables = {"UNSKEW_BROKERS": broker.address, "UNSKEW_DATA_DIR": str(folder / "state")}
        subprocess.run([UNSKEW, "send", folder / "in"], env=os.environ | variables, check=True, capture_output=True)
        with running("worker", **variables) as server:
            server.wait_for("/metrics", b'unskew_events_total{kind="lists"} 50000')
            server.get("/metrics", "/livez", "/readyz")


PARTS = {part.__name__: part for part in (reader, serve, following, monitor)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; default: all")
    parser.add_argument("--size", type=int, default=1_000_000, help="items, and users")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as name:
        simulate = [UNSKEW, "simulate", "--out", Path(name, "in"), "--lists", "50000"]
        subprocess.run(simulate, check=True, capture_output=True)
        for part in options.parts or PARTS:
            PARTS[part](Path(name), options.size)


if __name__ == "__main__":
    main()
