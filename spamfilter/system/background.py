"""Work that must go on after the process that asked for it has ended."""

import os
import subprocess
import sys


def start_detached(module: str, **variables: str) -> None:
    """Run one of our modules at low priority, with no tie to this process or its pipes.

    Its input goes in `variables`, as every user can read a command line.
    """
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    subprocess.run(
        ["/bin/sh", "-c", 'nice "$0" -P -m "$1" &', sys.executable, module],
        env=os.environ | variables | {"PYTHONPATH": path, "PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
