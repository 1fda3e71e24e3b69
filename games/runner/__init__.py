"""From flags to a finished folder: preparing, resuming, training, recording and showing a run."""
