"""`unskew simulate`. Its options are the fields of `Scenario`, so a new dial needs no change here."""

import inspect
import tempfile
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from unskew.cli.options import Config
from unskew.evaluation.loop.design import Loop
from unskew.evaluation.scenario import Scenario
from unskew.schemas.errors import UnskewError

KNOBS = {knob.name: knob for knob in (*fields(Scenario), *fields(Loop))}
LOOP_HELP = {
    "rounds": "With --loop: rounds that share the lists",
    "sharpness": "With --loop: the item of rank r is drawn with weight r to the power of minus this",
    "drift": "With --loop: how far tastes turn each round toward what was shown",
    "new_share": "With --loop: share of items that come out during the run",
    "flagged_share": "With --loop: share of items flagged",
    "arms": "With --loop: the ways of choosing lists to compare",
}


def simulate(
    out: Annotated[Path | None, typer.Option(help="Write events and truth.json here, in place of Kafka.")] = None,
    unbiased: Annotated[bool, typer.Option("--unbiased", help="Leave out every bias that no option names.")] = False,
    loop: Annotated[bool, typer.Option("--loop", help="Let the scores choose the lists, and plot the rounds.")] = False,
    config: Config = None,
    **knobs: Any,
) -> None:
    """Simulate a service with known biases, and write its events to a folder or stream them to Kafka."""
    from unskew.schemas.settings.loading import load_settings

    try:
        given = {name: _parse(KNOBS[name], value) for name, value in knobs.items() if value is not None}
        of_loop = {name: given.pop(name) for name in LOOP_HELP if name in given}
        scenario, design = Scenario.unbiased(**given) if unbiased else Scenario(**given), Loop(**of_loop)
    except ValueError as error:
        raise UnskewError(str(error)) from None
    if loop:
        from unskew.evaluation.loop.report import close_the_loop

        if out is None:
            raise UnskewError("--loop needs --out, the folder for its table and plot")
        close_the_loop(scenario, design, out, load_settings(config))
    elif of_loop:
        raise UnskewError(f"--{next(iter(of_loop)).replace('_', '-')} needs --loop")
    elif out is not None:
        _refuse_real_logs(out)
        print(_write(scenario, out), f"in {out}, with what was planted in truth.json")
    else:
        from unskew.offline.sending import send_folder

        settings = load_settings(config)
        with tempfile.TemporaryDirectory() as folder:
            counts = _write(scenario, Path(folder))
            send_folder(Path(folder), settings)
        print(counts, f"sent to {settings.brokers}")


def _write(scenario: Scenario, folder: Path) -> str:
    """Returns how many events there are of each kind."""
    from unskew.evaluation import simulator

    logs = simulator.simulate(scenario)
    try:
        logs.write(folder)
    except OSError as error:
        raise UnskewError(f"cannot write to {folder}: {error}") from None
    return ", ".join(f"{frame.height:,} {kind}" for kind, frame in logs.frames.items())


def _refuse_real_logs(out: Path) -> None:
    from unskew.schemas.events import EVENTS

    present = sorted(path.name for kind in EVENTS for path in out.glob(f"{kind}.*"))
    if present and not (out / "truth.json").exists():
        raise UnskewError(f"{out} holds {present[0]}, which no simulation wrote: give --out an empty or new folder")


def _parse(knob: Field[Any], value: Any) -> Any:
    try:
        if get_origin(knob.type) is tuple:
            return tuple(map(get_args(knob.type)[0], filter(None, value.split(","))))
        if knob.default is None:
            curves = (entry.rsplit("=", 1) for entry in value)
            return {surface: [float(chance) for chance in curve.split(",")] for surface, curve in curves}
    except ValueError:
        raise ValueError(f"{knob.name} is {value!r}, expected {_form(knob)[1]}") from None
    return value


def _form(knob: Field[Any]) -> tuple[Any, str | None]:
    """The type that the command line takes a knob as, and how to write it."""
    if get_origin(knob.type) is tuple:
        return str, "A,B,..."
    return (list[str], "SURFACE=1,0.6,...") if knob.default is None else (knob.type, None)


def _option(knob: Field[Any]) -> inspect.Parameter:
    kind, metavar = _form(knob)
    default = ",".join(map(str, knob.default)) if isinstance(knob.default, tuple) else knob.default
    note = "Repeat for each surface" if default is None else f"Default: {default}"
    option = typer.Option(help=f"{LOOP_HELP.get(knob.name) or knob.metadata['help']}. {note}.", metavar=metavar)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(knob.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_parameters = [*inspect.signature(simulate).parameters.values()][:-1] + [_option(knob) for knob in KNOBS.values()]
simulate.__signature__ = inspect.Signature(_parameters)  # type: ignore[attr-defined]
simulate.__annotations__ = {parameter.name: parameter.annotation for parameter in _parameters}
