"""`codeweir memory`."""
