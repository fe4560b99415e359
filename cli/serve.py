"""`unskew serve`."""

import sys
from typing import Annotated

import typer

from unskew.cli.options import Config, Scores


def serve(
    out: Scores = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000.")] = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs UNSKEW_SERVING_TOKEN.")] = None,
    config: Config = None,
) -> None:
    """Score, rank and explain over HTTP."""
    from unskew.schemas.settings.loading import load_settings
    from unskew.serving.http.server import application
    from unskew.serving.http.web import guard, listen
    from unskew.serving.reader import Reader

    settings = load_settings(config)
    host, token = host or settings.serving.host, settings.serving.token
    admit = guard(host, token)
    # By default a request would wait 5 ms at a time for the thread that follows the topic.
    sys.setswitchinterval(0.0002)
    with Reader.follow(settings, wait=False) if out is None else Reader.open(out) as reader:
        what = f"Serving {out or settings.topic('scores')}"
        listen(application(reader, admit, token is not None), host, port or settings.serving.port, what)
