"""From predictions to metrics, intervals and a verdict."""
