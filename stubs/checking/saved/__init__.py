"""Saved scripts: what each declares of itself, and how they are joined to a script that calls them."""
