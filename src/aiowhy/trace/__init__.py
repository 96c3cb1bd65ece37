"""Trace files: where they are kept, and reading their segments."""
