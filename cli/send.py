"""`unskew send`."""

from typing import Annotated

import typer

from unskew.cli.options import Config, Logs


def send(
    source: Logs,
    close: Annotated[bool, typer.Option(help="End with a mark that closes the open lists.")] = True,
    config: Config = None,
) -> None:
    """Stream event files to Kafka, in time order."""
    from rich.console import Console

    from unskew.offline.sending import send_folder
    from unskew.schemas.settings.loading import load_settings

    settings, total = load_settings(config), 0
    with Console(stderr=True).status("Reading") as status:

        def show(events: int) -> None:
            nonlocal total
            total += events
            status.update(f"Sent {total:,} events")

        sent = send_folder(source, settings, close, show)
    for topic, count in sorted(sent.items()):
        print(f"{count:>12,} to {topic}")
