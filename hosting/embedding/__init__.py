"""Turns texts into vectors, for the memory and for function search."""
