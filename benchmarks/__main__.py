"""`python -m benchmarks [NAME [OPTIONS]]` prints one table, or all of them."""

import compileall
import importlib
import platform
import sys
from pathlib import Path

NAMES = ("recording", "answers", "exploring", "page", "service")


def main() -> None:
    chosen = sys.argv[1:2] or NAMES
    if not set(chosen) <= set(NAMES):
        sys.exit(f"usage: python -m benchmarks [{' | '.join(NAMES)}] [OPTIONS]")
    # Each benchmark parses its own options.
    del sys.argv[1:2]
    # An editable install has no bytecode yet, and may be told not to write any.
    compileall.compile_dir(Path(__file__).parent.parent / "src", quiet=1)
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    for name in chosen:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
