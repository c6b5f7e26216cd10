"""The files that calls name, and keeping them away from the gateway's own."""
