"""What `unskew check` finds in a set of logs."""
