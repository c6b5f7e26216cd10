"""Files of ours that have a name and a place of the user's choosing."""

configuration_files: set[str] = set()
"""The real paths of the configurations and `.env` files that this process has read. They are never indexed."""
