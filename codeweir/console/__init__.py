"""The web console, where the operator sees and decides."""
