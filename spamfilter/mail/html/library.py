"""turbohtml's parser and tree, without the rest of its package.

They are one compiled module. The package around it also loads minifiers, feed readers and the
like, which take four times as long and would be most of what one HTML message costs from cold.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "Document", "Element", "Namespace", "Node", "Text", "escape", "parse", "tokenize", "unescape",
]  # fmt: skip

_CORE = "turbohtml._html"


def _load() -> ModuleType:
    package = None if _CORE in sys.modules else find_spec("turbohtml")
    spec = package and PathFinder.find_spec(_CORE, package.submodule_search_locations)
    if not (spec and spec.loader):  # it is loaded already, or this release keeps it elsewhere
        return import_module("turbohtml")
    core = module_from_spec(spec)
    spec.loader.exec_module(core)
    sys.modules[_CORE] = core  # so that the package, if it is ever imported, has the same classes
    return core


if TYPE_CHECKING:
    from turbohtml import (
        Document,
        Element,
        Namespace,
        Node,
        Text,
        escape,
        parse,
        tokenize,
        unescape,
    )
else:
    _core = _load()
    globals().update({name: getattr(_core, name) for name in __all__})
