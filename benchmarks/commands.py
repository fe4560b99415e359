"""Times the `unskew` commands, as whole processes, on simulated services of several sizes.

    python benchmarks/commands.py [COMMAND ...] [--lists 1000 200000] [--runs 1]

For every 100 lists a service has 10 users, 2 items, 25 ratings and 20 plays out of playlists. `score` gets 5 pairs for
each list, and `dead-letters` one letter. Each command has one untimed run first, so that Numba has compiled.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "docker"))
from harness.processes import timed
from local_kafka import Broker, free_ports

UNSKEW = Path(sys.executable).with_name("unskew")
PATIENCE_S = 600


class Service:
    """The inputs of the commands, each made when it is first needed.

    They are made by other processes, or the memory that this one took would count towards every command's peak.
    """

    def __init__(self, folder, lists, broker):
        self.folder, self.lists, self._broker = folder, lists, broker
        self.users, self.items = max(lists // 10, 10), max(lists // 50, 20)
        sizes = {"lists": lists, "users": self.users, "items": self.items, "ratings": lists // 4}
        self.options = [f"--{name}={size}" for name, size in (sizes | {"playlist-plays": lists // 5}).items()]

    @cached_property
    def logs(self):
        run_command("simulate", *self.options, "--out", self.folder / "logs")
        return self.folder / "logs"

    @cached_property
    def out(self):
        run_command("replay", self.logs, "--out", self.folder / "out")
        return self.folder / "out"

    @cached_property
    def pairs(self):
        with (path := self.folder / "pairs.csv").open("w") as file:
            file.write("user_id,item_id\n")
            for _ in range(5 * self.lists):
                file.write(f"u{random.randrange(self.users)},i{random.randrange(self.items)}\n")
        return path

    def new_topics(self):
        name = uuid.uuid4().hex
        path = self.folder / f"{name}.toml"
        path.write_text(f'name = "{name}"\nbrokers = "{self._broker().address}"\ndata_dir = "{self.folder / name}"')
        return f"--config={path}"

    @cached_property
    def learnt_topics(self):
        """A worker has been through the logs and some malformed plays, and is gone."""
        config, malformed = self.new_topics(), self.folder / "malformed" / "plays.jsonl"
        malformed.parent.mkdir()
        malformed.write_text("".join(f'{{"user_id": "u{n}"}}\n' for n in range(self.lists)))
        for logs in (malformed, self.logs):
            run_command("send", logs, config)
        with subprocess.Popen(
            [UNSKEW, "worker", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as worker:
            try:
                deadline = time.monotonic() + PATIENCE_S
                while _counts(config).get("lists") != self.lists:
                    if worker.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit("the worker did not get through the events")
            finally:
                worker.terminate()
        return config


COMMANDS = {
    "help": lambda service: ["--help"],
    "simulate": lambda service: ["simulate", *service.options, "--out", service.folder / "simulated"],
    "check": lambda service: ["check", service.logs],
    "evaluate": lambda service: ["evaluate", service.logs, "--out", service.folder],
    "score": lambda service: ["score", service.out, service.pairs],
    "serve": lambda service: ["serve", service.out, "--port", str(*free_ports(1))],
    "send": lambda service: ["send", service.logs, service.new_topics()],
    "backfill": lambda service: ["backfill", service.logs, service.new_topics()],
    "check-topics": lambda service: ["check", service.learnt_topics],
    "scores": lambda service: ["scores", service.learnt_topics],
    "status": lambda service: ["status", service.learnt_topics],
    "dead-letters": lambda service: ["dead-letters", service.learnt_topics],
}


def run_command(command, *arguments):
    """`status` says with 1 that no worker is running."""
    return timed([UNSKEW, command, *arguments], status=int(command == "status"), until_it_prints=command == "serve")


def _counts(config):
    printed = subprocess.run([UNSKEW, "status", "--json", config], stdout=subprocess.PIPE).stdout
    return json.loads(printed)["status"].get("counts", {})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=f"some of {', '.join(COMMANDS)}; default: all")
    parser.add_argument("--lists", type=int, nargs="+", default=[1000, 200_000], help="the size of each service")
    parser.add_argument("--runs", type=int, default=1, help="how many runs to take the median of")
    options = parser.parse_args()
    if unknown := set(options.commands) - set(COMMANDS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(COMMANDS)}")
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        broker = cache(lambda: held.enter_context(Broker(scratch / "kafka")))
        services = [Service(Path(tempfile.mkdtemp(dir=scratch)), lists, broker) for lists in options.lists]
        print(f"{'':14}{'lists':>10}{'wall s':>9}{'CPU s':>9}{'peak MiB':>10}")
        for name in options.commands or COMMANDS:
            run_command(*COMMANDS[name](services[0]))
            for service in services:
                runs = [run_command(*COMMANDS[name](service)) for _ in range(options.runs)]
                wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
                print(f"{name:14}{service.lists:10,}{wall:9.2f}{cpu:9.2f}{peak:10.0f}", flush=True)


if __name__ == "__main__":
    main()
