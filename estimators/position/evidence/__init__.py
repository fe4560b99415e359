"""What is gathered from each batch of lists: comparisons between slots, and the sums that could refute them."""
