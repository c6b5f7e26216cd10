"""`codeweir personal`."""
