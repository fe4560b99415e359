"""Options and arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(help="The settings file. Default: UNSKEW_CONFIG, or ./unskew.toml.")]
Logs = Annotated[Path, typer.Argument(metavar="IN", help="A folder of event files, or one file.")]
Scores = Annotated[Path | None, typer.Argument(help="A replay's output. Without it, the scores topic.")]
