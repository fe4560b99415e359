"""The kinds of evidence, most trustworthy first. The verdict rests on the first that the logs hold."""

from typing import NamedTuple


class EvaluationProtocol(NamedTuple):
    title: str
    unit: str
    field: str  # what is predicted
    method: str
    randomized: bool = False


PROTOCOLS = {
    "shuffled": EvaluationProtocol(
        "Shuffled lists",
        "shuffled lists",
        "score",
        "Each method orders the items of a shuffled group. Chance chose their slots, so no model of bias is trusted.",
        randomized=True,
    ),
    "lists": EvaluationProtocol(
        "Lists in the ranker's order",
        "unshuffled lists",
        "score",
        "Each method reorders a list, and a click counts for one over its propensity, which is the chance that its "
        "slot was examined. Whatever position bias the curve misses favours the production ranker.",
    ),
    "plays": EvaluationProtocol(
        "What is played next",
        "plays",
        "score",
        "Each method looks for the played item among 20, of which 19 were drawn at random. What the service "
        "promoted is played more, which favours popular items.",
    ),
    "rating": EvaluationProtocol(
        "Ratings",
        "ratings",
        "rating",
        "Each method predicts and orders a user's next ratings, as corrected. People chose what to rate, and the "
        "corrections are taken on trust.",
    ),
    "satisfaction": EvaluationProtocol(
        "Watch time",
        "timed plays",
        "satisfaction",
        "Each method predicts and orders a user's next plays by satisfaction, as corrected. People chose what to "
        "play, and the corrections are taken on trust.",
    ),
    "reranked_shuffled": EvaluationProtocol(
        "Re-ranking your ranker's scores, in shuffled lists",
        "shuffled lists with scores",
        "score",
        "As for shuffled lists, but here the debiased and the raw scores are both given the logged ranker scores.",
        randomized=True,
    ),
    "reranked_lists": EvaluationProtocol(
        "Re-ranking your ranker's scores, in its own lists",
        "unshuffled lists with scores",
        "score",
        "As for lists in the ranker's order, but here the debiased and the raw scores are both given the logged "
        "ranker scores, by which production orders.",
    ),
}
RERANKED = {"shuffled": "reranked_shuffled", "lists": "reranked_lists"}
