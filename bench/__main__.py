"""Runs benchmarks: `./dev bench [NAME..] [OPTION..]`. A benchmark is a module here with a main()."""

import importlib
import itertools
import pkgutil
import sys
from pathlib import Path


def main() -> None:
    known = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)])]
    known = [name for name in known if name not in ("__main__", "common")]
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    options = sys.argv[1 + len(names) :]
    if set(names) - set(known) or (options and len(names) != 1):
        sys.exit(f"usage: ./dev bench [NAME..], or NAME OPTION..; the names are {', '.join(known)}")
    for name in names or known:
        print(f"\n# {name}\n", flush=True)
        sys.argv = [f"./dev bench {name}", *options]
        importlib.import_module(f"bench.{name}").main()


if __name__ == "__main__":
    main()
