"""`unskew dead-letters`."""

from typing import Annotated

import typer

from unskew.cli.options import Config


def dead_letters(
    cause: Annotated[str | None, typer.Option(help="Only the letters with this cause.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print each letter as a line of JSON.")] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Send their events to the input topics again.")] = False,
    config: Config = None,
) -> None:
    """List the refused events by cause, or send them again."""
    from collections import Counter
    from typing import get_args

    import msgspec

    from unskew.schemas.dead_letters import Cause
    from unskew.schemas.errors import UnskewError
    from unskew.schemas.settings.loading import load_settings
    from unskew.streams.dead_letters import events_of, read_dead_letters
    from unskew.streams.sending import send

    if cause not in (None, *get_args(Cause)):
        raise UnskewError(f"--cause is {cause!r}, expected one of {', '.join(get_args(Cause))}")
    settings = load_settings(config)
    letters = ((key, letter) for key, letter in read_dead_letters(settings) if cause in (None, letter.cause))
    if resend:
        print(f"Sent {send(events_of(letters, settings), settings).total():,} events again.")
    elif json:
        for _, letter in letters:
            print(msgspec.json.encode(letter).decode())
    else:
        counts, examples = Counter[str](), {}
        for _, letter in letters:
            group = f"{letter.cause} in {letter.kind}" + (f", field {letter.field!r}" if letter.field else "")
            counts[group] += 1
            examples[group] = f"{letter.reason!r} ({letter.topic or letter.file}, at {letter.line or letter.offset})"
        for group, count in counts.most_common():
            print(f"{count:>9,}  {group}\n{'':11}{examples[group]}")
        print(f"{counts.total():>9,}  dead letters in all")
