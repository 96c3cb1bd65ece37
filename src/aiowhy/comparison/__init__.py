"""Lazy against eager task start: whether the program notices, and where."""
