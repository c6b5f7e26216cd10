"""Finds the functions that a query in plain words asks for."""
