"""The stages on files: replay, backfill and tables to train on."""
