"""How many more clicks another order of the same items would have had. See docs/compare.md."""
