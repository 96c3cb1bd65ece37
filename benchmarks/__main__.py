"""`python -m benchmarks [NAME [OPTIONS]]` prints one table, or all of them."""

import importlib
import platform
import sys

NAMES = ("recording", "answers", "exploring", "page", "service")


def main() -> None:
    chosen = sys.argv[1:2] or NAMES
    if not set(chosen) <= set(NAMES):
        sys.exit(f"usage: python -m benchmarks [{' | '.join(NAMES)}] [OPTIONS]")
    # Each benchmark parses its own options.
    del sys.argv[1:2]
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    for name in chosen:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
