"""The three Faust agents, their two RocksDB tables, and the tasks that do their work.

An agent's event is a whole poll. It hands that to the task that has the poll's partitions, which runs it through its
stage and commits the result.
"""

from collections.abc import Callable

from faust import StreamT
from faust.types import TP

from unskew.agents.correct.task import CorrectTask
from unskew.agents.learn.task import LearnTask
from unskew.agents.route.task import RouteTask
from unskew.agents.task import Task, TaskContext
from unskew.schemas.mapping.topics import input_topics
from unskew.schemas.settings import Settings
from unskew.streams.patches.app import App
from unskew.streams.prefetch import Poll


def declare_agents(app: App, settings: Settings, dispatch: Callable[[Poll], None]) -> None:
    # By user: the open lists and their plays, recent events, anchoring residuals and own-playlist flags.
    app.table_of_blocks("correct", settings.topic("correct-table"), settings.partitions)
    # For the whole service: the evidence for each bias, propensities, popularity and the model.
    app.table_of_blocks("learn", settings.topic("learn-table"), partitions=1)

    @app.agent(app.polls_of(*input_topics(settings)), name="route")
    async def route(polls: StreamT[Poll]) -> None:
        """Validates each input event, and sends it to the partition of its user."""
        async for poll in polls:
            dispatch(poll)

    @app.agent(app.polls_of(settings.topic("events")), name="correct")
    async def correct(polls: StreamT[Poll]) -> None:
        """Drops repeats, joins plays to lists, and publishes corrected labels."""
        async for poll in polls:
            dispatch(poll)

    @app.agent(app.polls_of(settings.topic("lessons")), name="learn")
    async def learn(polls: StreamT[Poll]) -> None:
        """Estimates each bias, trains the River model on corrected labels, and publishes debiased scores."""
        async for poll in polls:
            dispatch(poll)


def tasks_for(assigned: set[TP], context: TaskContext) -> list[Task]:
    """One task routes all of a worker's inputs. Each partition of a table has a task of its own."""
    settings, inputs = context.settings, input_topics(context.settings)
    routed = frozenset(tp for tp in assigned if tp.topic in inputs)
    return [
        *([RouteTask(context, routed)] if routed else []),
        *(CorrectTask(context, frozenset([tp])) for tp in assigned if tp.topic == settings.topic("events")),
        *(LearnTask(context, frozenset([tp])) for tp in assigned if tp.topic == settings.topic("lessons")),
    ]
