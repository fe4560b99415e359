"""`unskew backfill`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from unskew.cli.options import Config, Logs
from unskew.schemas.errors import UnskewError

CUTOVER = "An ISO 8601 time: earlier events come from the files, the others from Kafka. Default: where the files end."


def backfill(
    source: Logs, cutover: Annotated[str | None, typer.Option(help=CUTOVER)] = None, config: Config = None
) -> None:
    """Make history from files the starting state of a new service. It is safe to run again if interrupted."""
    from unskew.evaluation.summary import progress
    from unskew.offline import backfill as backfilling
    from unskew.schemas.settings.loading import load_settings

    with progress() as report:
        counts = backfilling.backfill(
            source, load_settings(config), _milliseconds(cutover) if cutover else None, report
        )
    listed = ", ".join(f"{count:,} {'dead letters' if kind == 'dead' else kind}" for kind, count in counts.items())
    print(f"Sent {listed or 'nothing'}. Workers learn from these first, and then go on with the topics.")


def _milliseconds(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UnskewError(f"--cutover is {text!r}, expected a time such as 2026-03-01T00:00:00Z") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > datetime.now(UTC):
        raise UnskewError(f"--cutover is {text!r}, which is in the future: live events until then would be dropped")
    return round(moment.timestamp() * 1000)
