"""How a stage's state becomes immutable blocks in a key-value store."""
