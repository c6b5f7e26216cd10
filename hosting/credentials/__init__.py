"""Telling a credential, by its name, its form or its place, and the marker that stands for one."""
