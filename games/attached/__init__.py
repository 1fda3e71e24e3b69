"""What `python -m games.attach` adds to an unedited EGG game."""
