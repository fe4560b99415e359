"""A running service, for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from unskew.evaluation.summary import plain, summary, table_of
from unskew.serving.status import wording
from unskew.serving.status.overview import Overview


def status_report(overview: Overview) -> Group:
    lag = f"Lag: {overview.input_lag:,} events, and {overview.internal_lag:,} blocks between stages"
    parts: list[RenderableType] = [
        Text(wording.group(overview).capitalize(), "bold"),
        lag,
        *map(plain, overview.holdups),
        "",
    ]
    if overview.workers:
        workers = table_of("Worker", "Host", "Partitions", "Model", "Lag")
        for each in overview.workers:
            held = (str(each.partitions), "yes" if each.learns else "", f"{each.lag:,}")
            workers.add_row(plain(each.name), plain(each.host), *held)
        parts += [workers, ""]
    if overview.status:
        ages = "Event-time delay: {}. Score age: {}.".format(
            *map(wording.duration, (overview.delay_s, overview.score_age_s))
        )
        tables = ", ".join(f"{rows:,} {name}" for name, rows in sorted(overview.status["tables"].items()) if rows)
        parts += [Text(ages), plain(f"Rows: {tables or 'none'}"), "", summary(overview.status, overview.biases)]
    return Group(*parts)
