class AiowhyError(Exception):
    """Something aiowhy cannot do. The message is one line that names the cause."""
