"""`compolab reproduce`: the papers' experiments, with their published values beside ours."""
