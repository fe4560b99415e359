"""Kafka, and the RocksDB stores that its changelogs restore. Nothing here knows a stage or a bias."""
