"""A streaming naive Bayes spam filter.

Names load on first use, so that the command line imports only what its command needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Explanation": "results",
    "Result": "results",
    "Settings": "settings",
    "SpamFilter": "filter",
    "SpamFilterError": "errors",
    "StoreError": "errors",
    "load_settings": "settings.file",
}

if TYPE_CHECKING:
    from spamfilter.errors import SpamFilterError as SpamFilterError
    from spamfilter.errors import StoreError as StoreError
    from spamfilter.filter import SpamFilter as SpamFilter
    from spamfilter.results import Explanation as Explanation
    from spamfilter.results import Result as Result
    from spamfilter.settings import Settings as Settings
    from spamfilter.settings.file import load_settings as load_settings
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"spamfilter.{_HOMES[name]}"), name)
