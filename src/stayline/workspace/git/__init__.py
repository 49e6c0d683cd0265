"""How the git service runs the image's git, and reads what it prints."""
