"""The wheel's `carina` command. It lies outside the package, whose imports would slow every start."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "carina", "bin", "carina")
    os.environ.setdefault("CARINA_PYTHON", sys.executable)  # for sweep --scheduler
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.execv(program, sys.argv)
