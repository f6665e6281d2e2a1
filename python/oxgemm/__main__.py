"""The `oxgemm` command."""

import os
import shutil
import signal
import sys

from ._core import _native


def main() -> int:
    """Runs the command that the arguments name, and gives its exit status."""
    # Python's handler would only take note of Ctrl-C, until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(sys.argv)


if __name__ == "__main__":
    # Profilers and job scripts start the command again, which takes a program.
    folders = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    sys.argv[0] = shutil.which("oxgemm", path=folders) or "oxgemm"
    sys.exit(main())
