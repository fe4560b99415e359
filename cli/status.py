"""`unskew status`."""

from typing import Annotated

import typer

from unskew.cli.options import Config


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    config: Config = None,
) -> None:
    """Show all workers, their lag, the counts and the estimates.

    The exit status is 1 if no worker is running.
    """
    from contextlib import closing

    import msgspec
    from rich.console import Console

    from unskew.evaluation.status import status_report
    from unskew.schemas.settings.loading import load_settings
    from unskew.serving.status.watching import overviews

    with closing(overviews(load_settings(config))) as watch:
        overview = next(watch)
    if as_json:
        print(msgspec.json.encode(overview).decode())
    else:
        Console().print(status_report(overview))
    raise typer.Exit(0 if overview.workers else 1)
