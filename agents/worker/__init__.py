"""The process that runs the agents."""
