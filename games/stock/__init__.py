"""What `python -m games.attach` adds to a stock EGG game."""
