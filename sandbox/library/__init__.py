"""The host's half of a script's library: the work that would be too slow in the engine."""
