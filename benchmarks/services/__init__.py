"""Simulated services with planted truth, most of which break an assumption that bias estimators make.

    SERVICES["sparse"](size=0.3, seed=1).frames["impressions"]

They share no code with Unskew and are not tuned to it. Size 1 is 60,000 lists, plays or ratings (150,000 for `sparse`).
`RERANKED` holds other services, with a production ranker's scores and fresh requests on which to judge a re-ranker.
Size 1 is 60,000 lists there too (150,000 for `sparse` and `dense`).
`world`, `ranker`, `clicks`, `sittings` and `production` are the machinery; the other modules hold the services.
"""

from . import contexts, layouts, rankers, ratings, reranking, scores, shuffles, watching
from .production import RERANKED as _RERANKED
from .production import Reranked
from .service import SERVICES as _LISTED
from .service import Service

_MODULES = (shuffles, rankers, contexts, layouts, watching, ratings)
SERVICES = {name: build for module in _MODULES for name, build in _LISTED.items() if vars(module).get(name) is build}
RERANKED = {
    name: build
    for module in (reranking, scores)
    for name, build in _RERANKED.items()
    if vars(module).get(name) is build
}

__all__ = ["RERANKED", "SERVICES", "Reranked", "Service"]
