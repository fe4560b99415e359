"""How many events of a kind `correct` and `learn` take at a time: few while each batch moves the estimates."""

LearnedCounts = dict[str, dict[str, int]]  # the counts that `learn` has from each partition
SMALLEST_BATCH, LARGEST_BATCH = 500, 40_000


def batch_size(here: int, in_all: int = 0, partitions: int = 1) -> int:
    """A quarter of the events so far, or as many once the service has learnt enough for its estimates to settle."""
    return min(max(here if in_all > LARGEST_BATCH else here // 4, SMALLEST_BATCH // partitions), LARGEST_BATCH)
