"""What a team's `[mapping]` settings mean: a rule for each kind of event, and a topic for each source."""
