"""Where saved scripts are kept: the operator's folder, and each account's own in the database."""
