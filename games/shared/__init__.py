"""What both games are made of. Every tensor leads with a run axis R, which is 1 for a lone run."""
