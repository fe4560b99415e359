"""A lift in words."""

from collections.abc import Iterator

from unskew.evaluation.lift.planning import SMALLEST_LIFT
from unskew.evaluation.lift.results import Change, Lift, Shuffling

OBSERVATIONAL = (
    "The position curve rests on an assumption and not on shuffled lists, so the interval covers sampling error only."
)


def in_words(lift: Lift) -> Iterator[str]:
    yield f"Over the logged order, on {lift.lists:,} lists: {changes(lift)}."
    yield f"The effective sample size is {lift.effective_sample_size:,} clicks."
    if lift.over_production and lift.over_production.lift != lift.lift:
        yield f"Over your ranker's own order, with no shuffling: {changes(lift.over_production)}."
    if lift.shuffling:
        yield cost(lift.shuffling)
    if not lift.randomized:
        yield OBSERVATIONAL
    elif (fair := lift.over_what_runs).low <= 0 <= fair.high:
        yield "The two are equal to within 1%." if is_nil(fair) else to_settle(fair, lift.shuffling)


def is_nil(change: Change) -> bool:
    return max(-change.low, change.high) <= SMALLEST_LIFT


def percent(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−")


def interval(change: Change) -> str:
    return f"{percent(change.low)} to {percent(change.high)}"


def changes(lift: Lift) -> str:
    return ", ".join(f"{percent(one.lift)} {outcome} ({interval(one)})" for outcome, one in lift.changes.items())


def cost(shuffling: Shuffling) -> str:
    verb = "loses" if shuffling.cost > 0 else "gains"
    return (
        f"A shuffled list {verb} {abs(shuffling.cost):.0%} of its clicks (± {shuffling.margin:.0%}). With "
        f"{shuffling.share:.1%} of lists shuffled, that is {abs(shuffling.cost) * shuffling.share:.2%} of all clicks."
    )


def to_settle(change: Change, shuffling: Shuffling | None) -> str:
    plan = change.plan
    lost = shuffling.cost * plan.shuffled_lists / plan.lists if shuffling else 0
    return (
        f"About {plan.lists:,} lists in all, {plan.shuffled_lists:,} of them shuffled, would settle a lift of "
        f"{plan.size:.1%} four times in five"
    ) + (f", and cost {lost:.1%} of their clicks." if lost > 0 else ".")
