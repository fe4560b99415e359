"""What the HTTP service can be asked. Its routes and its OpenAPI description are both made from this table."""

from collections.abc import Callable
from typing import Any, NamedTuple

from unskew.schemas import api
from unskew.serving.ranking import listed
from unskew.serving.reader import Reader


class Operation(NamedTuple):
    summary: str
    request: type
    response: type
    answer: Callable[[Reader, Any], Any]
    is_slow: bool = False  # runs in a thread, so that it holds up no other request


def _score(reader: Reader, asked: api.ScoreRequest) -> api.ScoreList:
    columns = map(listed, reader.scores(asked.user_id, asked.item_ids, asked.ranker_scores, asked.ranker).values())
    return api.ScoreList(list(map(api.Scored, map(str, asked.item_ids), *columns, strict=True)))


def _rank(reader: Reader, asked: api.RankRequest) -> api.Ranking:
    return reader.rank(asked.user_id, asked.item_ids, asked.limit, asked.policies, asked.ranker_scores, asked.ranker)


def _top(reader: Reader, asked: api.TopRequest) -> api.Ranking:
    return reader.top(asked.user_id, asked.limit, asked.policies, asked.exclude)


def _explain(reader: Reader, asked: api.ExplainRequest) -> api.Explanation:
    return reader.explain(asked.user_id, asked.item_id)


OPERATIONS = {
    "score": Operation("Score items for a user, in the order given", api.ScoreRequest, api.ScoreList, _score),
    "rank": Operation("Rank candidates for a user, best first", api.RankRequest, api.Ranking, _rank),
    "top": Operation("The best items of the whole catalogue for a user", api.TopRequest, api.Ranking, _top, True),
    "explain": Operation("Why an item has its score", api.ExplainRequest, api.Explanation, _explain),
}
