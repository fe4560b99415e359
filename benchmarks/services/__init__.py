"""Simulated services with planted truth, most of which break an assumption that bias estimators make.

    SERVICES["sparse"](size=0.3, seed=1).frames["impressions"]

They share no code with Unskew and are not tuned to it. Size 1 is 60,000 lists, plays or ratings (150,000 for `sparse`).
`world`, `ranker`, `clicks` and `sittings` are the machinery; the modules imported here hold the services.
"""

from . import contexts, layouts, rankers, ratings, shuffles, watching
from .service import SERVICES as _LISTED
from .service import Service

_MODULES = (shuffles, rankers, contexts, layouts, watching, ratings)
SERVICES = {name: build for module in _MODULES for name, build in _LISTED.items() if vars(module).get(name) is build}

__all__ = ["SERVICES", "Service"]
