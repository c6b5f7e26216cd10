"""The codeweir command."""
