"""What `make up`, `down`, `reset`, `logs` and `demo` do: on Docker where an engine answers, else as local processes."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from docker_stack import DockerStack
from local_kafka import HOST, SetupError, has_java
from local_stack import UNSKEW, LocalStack
from ports import chosen_ports

FOLDER = Path(os.environ.get("STACK_DIR") or ".unskew").resolve()
Stack = DockerStack | LocalStack


def choose() -> Stack:
    """A stack stays what it first was, so that `down` finds it and `up` finds its data."""
    for stack in DockerStack(FOLDER), LocalStack(FOLDER):
        if stack.folder.exists():
            return stack
    wanted = os.environ.get("STACK") or ("docker" if DockerStack.is_available() else "local")
    if wanted not in ("docker", "local"):
        raise SetupError(f"STACK is {wanted!r}, expected docker or local.")
    return DockerStack(FOLDER) if wanted == "docker" else LocalStack(FOLDER)


def lacks_kafka(stack: Stack) -> bool:
    return isinstance(stack, LocalStack) and not has_java()


def up(stack: Stack) -> dict[str, int]:
    if lacks_kafka(stack):
        raise SetupError("Kafka needs Docker, or Java 25 and Maven: `apt install maven` or `brew install maven`.")
    ports = stack.up(chosen_ports())
    print(f"Kafka      {HOST}:{ports['kafka']}")
    print(f"Metrics    http://{HOST}:{ports['worker']}/metrics")
    print(f"Ranking    http://{HOST}:{ports['serve']}/rank")
    print(f"Dashboard  http://{HOST}:{ports['dashboard']}", flush=True)
    return ports


def demo(stack: Stack) -> int:
    if lacks_kafka(stack):
        print("There is neither Docker nor Java 25 here, so the demo runs through replay, with no broker.", flush=True)
        return subprocess.call([UNSKEW, "demo"])
    ports = up(stack)
    failed = subprocess.call(
        [UNSKEW, "demo", "--live"], env=os.environ | {"UNSKEW_BROKERS": f"{HOST}:{ports['kafka']}"}
    )
    if not failed:
        print(f"\nThe dashboard is at http://{HOST}:{ports['dashboard']}. `make down` stops everything.")
        print("`make reset` also deletes the data: do that before you send events of your own.")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down", "reset", "logs", "demo"])
    parser.add_argument("--follow", action="store_true")
    options, stack = parser.parse_args(), choose()
    if isinstance(stack, DockerStack) and not stack.is_available():
        raise SetupError("This stack runs on Docker, which does not answer: start it, with its Compose plugin.")
    if options.action == "demo":
        return demo(stack)
    if options.action == "up":
        up(stack)
    elif not stack.folder.exists():
        print("Nothing has been started here: `make up` does that.")
    elif options.action == "logs":
        stack.logs(options.follow)
    elif options.action == "down":
        stack.down()
    else:
        stack.reset()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
