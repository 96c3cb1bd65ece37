"""aiowhy: when each asyncio task ran, and why."""
