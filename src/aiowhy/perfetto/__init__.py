"""A run as a native Perfetto trace. It needs the `perfetto` extra."""

from aiowhy.perfetto.export import export
from aiowhy.perfetto.packets import EXPORT

__all__ = ["EXPORT", "export"]
