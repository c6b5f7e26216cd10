"""The commands for the servers behind the gateway."""
