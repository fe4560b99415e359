"""What the report's terms mean. Each table is followed by those that it uses."""

from collections.abc import Iterable

from unskew.evaluation.lift.results import SATISFACTION, VALUE
from unskew.evaluation.offline.ablations import DEBIASED, RAW
from unskew.evaluation.offline.baselines import COEC, ITEM_MEAN, POPULARITY
from unskew.evaluation.offline.results import metrics
from unskew.evaluation.offline.results.scoring import PRODUCTION

LIFT, INTERVAL, SAMPLE, WITHOUT, WARM_UP, DCG = "lift", "95% interval", "effective clicks", "without", "warm-up", "DCG"
TERMS = {
    LIFT: "how much more the same lists would have had in another order, with each click moved to its item's new slot",
    INTERVAL: "a range, also written ±, that holds the true figure 19 times in 20",
    SAMPLE: "the effective sample size, or how many plain clicks the moved ones are worth as evidence",
    SATISFACTION: "clicks, each worth the share of plays of a similar length that it outlasted",
    VALUE: "what the purchases or other conversions after the clicks were worth",
    "randomized": "it rests on lists that were shuffled, which means put in random order",
    "observational": "it rests on an assumption that the logs cannot check",
    "unidentified": "the logs hold too little to tell",
    DEBIASED: "Unskew's model, trained on labels that are corrected for bias",
    RAW: "the same model with no correction",
    PRODUCTION: "the ranker that you run now",
    POPULARITY: "the most played items first",
    COEC: "clicks over expected clicks, an item's click rate with its slots allowed for",
    ITEM_MEAN: "each item's mean rating or watch time",
    WITHOUT: "Unskew's model with that one correction off",
    metrics.NDCG: "how near the top a method puts what people chose, where 1 is the best possible order",
    metrics.CLICK_NDCG: "the same with every click worth 1, however long it was watched",
    metrics.ERR: "expected reciprocal rank, which is higher the sooner a user would find something to choose",
    metrics.LOG_LOSS: "how surprised a method is by what was chosen. Lower is better",
    metrics.SQUARED_ERROR: "how far its predictions are from the ratings or watch times. Lower is better",
    metrics.COVERAGE: "the share of the items that it ever puts first",
    DCG: "discounted cumulative gain: a list's clicks, corrected for position, and worth more near the top",
    WARM_UP: "the start of the log, which is not scored, since Unskew's model is still learning",
}


def defined(terms: Iterable[str]) -> dict[str, str]:
    used = {WITHOUT if term.startswith(WITHOUT) else term for term in terms}
    return {term: meaning for term, meaning in TERMS.items() if term in used}
