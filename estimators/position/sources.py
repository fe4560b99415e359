"""The names of a surface's sums."""

# Comparisons between slots, best first.
SHUFFLES, SCORES, CONTEXTS, RANKERS = SOURCES = ("shuffles", "ranker_scores", "contexts", "rankers")
# Contexts are compared three times over: each showing with about the 4 before it, the 32 before it, and all.
CONTEXT_LAGS = {"contexts_4": 4, "contexts_32": 32, CONTEXTS: 2000}
CLICK_MODEL, DETAIL = "click_model", "detail"
# What could refute the shuffles, the scores, the contexts and the rankers.
BALANCE, DISORDER, CONTEXT_FLIPS, FLIPS = "balance", "disorder", "context_flips", "flips"
ROWS, SCROLLING = "rows", "scrolling"
EXTRAPOLATED = "extrapolated"  # in place of a source, for a slot that no comparison reaches
