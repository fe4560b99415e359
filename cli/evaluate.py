"""`unskew evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from unskew.cli.options import Config, Logs
from unskew.schemas.errors import UnskewError

REPORT = Path("evaluation.html")


def evaluate(
    source: Logs,
    out: Annotated[Path, typer.Option(help="The HTML report, or a folder for evaluation.html.")] = REPORT,
    json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON, in place of the tables.")] = False,
    candidate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="A ranker to judge: its impression_id, item_id and score. May be repeated."
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Test on your own logs whether a new ranker, or Unskew's, would beat the one that you run, and write a report."""
    from rich.console import Console

    from unskew.columns.records import encode
    from unskew.evaluation import offline
    from unskew.evaluation.offline.report.page import render
    from unskew.evaluation.offline.report.terminal import overview
    from unskew.evaluation.summary import plain
    from unskew.schemas.settings.loading import load_settings

    path = out / REPORT if out.is_dir() or not out.suffix else out
    if path.suffix.lower() not in (".html", ".htm"):  # so that a slip overwrites no log
        raise UnskewError(f"--out is {out}, expected a folder or a name that ends in .html")
    with Console(stderr=True).status("Evaluating"):
        findings = offline.evaluate(source, load_settings(config), _candidates(candidate or []))
    if json:
        print(encode(findings).decode())
    else:
        Console().print(overview(findings))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(findings, source.resolve().name), "utf-8", "replace")
    except OSError as error:
        raise UnskewError(f"cannot write the report to {path}: {error}") from None
    Console(stderr=json).print(plain(f"The report is in {path}"), soft_wrap=True)


def _candidates(arguments: list[str]) -> dict[str, Path]:
    files = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        if not (name and file) or name in files:
            raise UnskewError(f"--candidate is {argument}, expected a name of its own and a file, as in new=scores.csv")
        files[name] = Path(file).expanduser()
    return files
