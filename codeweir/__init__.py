"""The product's front ends: the command line and the web console."""
