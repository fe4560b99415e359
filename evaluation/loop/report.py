"""Runs every arm of a closed loop, and reports it as a table, a CSV file and a plot."""

from pathlib import Path

import polars as pl
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from unskew.evaluation.loop.design import ARMS, Loop
from unskew.evaluation.loop.measures import TITLES
from unskew.evaluation.loop.plot import plot
from unskew.evaluation.loop.run import run
from unskew.evaluation.scenario import Scenario
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

MOST_PAIRS = 20_000_000  # every item is ranked for every user, each round


def close_the_loop(scenario: Scenario, loop: Loop, out: Path, settings: Settings) -> pl.DataFrame:
    """Writes closed-loop.csv and closed-loop.png, and prints the last round."""
    _check(scenario, loop)
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / "closed-loop.csv").touch()
    except OSError as error:
        raise UnskewError(f"cannot write to {out}: {error}") from None
    arms, progress = dict.fromkeys(loop.arms), Console(stderr=True)
    rows = ({"arm": arm} | row for arm in arms for row in run(scenario, loop, ARMS[arm], settings))
    rounds = pl.DataFrame(list(track(rows, "Closed loop", len(arms) * loop.rounds, console=progress, transient=True)))
    rounds.write_csv(out / "closed-loop.csv", float_precision=4)
    plot(rounds, out / "closed-loop.png", _caption(scenario, loop))
    Console().print(_last_round(rounds.filter(round=loop.rounds)))
    print(f"That is round {loop.rounds}. All rounds are in {out / 'closed-loop.csv'} and {out / 'closed-loop.png'}")
    return rounds


def _check(scenario: Scenario, loop: Loop) -> None:
    if scenario.lists < loop.rounds:
        raise UnskewError(f"lists is {scenario.lists}, expected at least one for each of the {loop.rounds} rounds")
    if (pairs := scenario.users * scenario.items) > MOST_PAIRS:
        raise UnskewError(f"users × items is {pairs:,}, expected at most {MOST_PAIRS:,} in a closed loop")
    if scenario.slots > (allowed := scenario.items - round((loop.flagged_share + loop.new_share) * scenario.items)):
        raise UnskewError(
            f"slots is {scenario.slots}, expected at most the {allowed} items that are neither flagged nor new"
        )


def _caption(scenario: Scenario, loop: Loop) -> str:
    return (
        f"Simulated: {scenario.users:,} users, {scenario.items:,} items, {scenario.lists // loop.rounds:,} lists a "
        f"round, sharpness {loop.sharpness:g}, drift {loop.drift:g}, {loop.flagged_share:.0%} of items flagged"
    )


def _last_round(last: pl.DataFrame) -> Table:
    columns = (Column(name.replace("_", "\n"), justify="right") for name in TITLES)
    table = Table("arm", *columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in last.iter_rows(named=True):
        table.add_row(row["arm"], *(f"{row[name]:.3f}" for name in TITLES))
    return table
