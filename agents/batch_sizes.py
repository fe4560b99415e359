"""How many events `correct` and `learn` take at a time."""

LearnedCounts = dict[str, dict[str, int]]  # the counts that `learn` has from each partition
LARGEST_BATCH = 40_000


def batch_size(so_far: int, partitions: int = 1) -> int:
    """For one kind of event: small at first, while each batch changes the estimates that correct the next."""
    return min(max(so_far // 4, 500 // partitions), LARGEST_BATCH)
