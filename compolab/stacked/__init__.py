"""Training several runs as one model, whose tensors lead with a run axis."""
