"""The commands that say who may call."""
