"""Training many senders and receivers in one run: docs/populations.md."""
