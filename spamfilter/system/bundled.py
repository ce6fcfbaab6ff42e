"""Folders that sit at the top of a checkout, and inside the package in a wheel."""

import os


def bundled(folder: str) -> str:
    """Return the path of `alembic` or `corpora/sample`."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "_bundled")
    return os.path.join(installed if os.path.isdir(installed) else os.path.dirname(package), folder)
