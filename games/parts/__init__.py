"""What games are built from: data, tasks, estimators, senders and the game that joins them."""
