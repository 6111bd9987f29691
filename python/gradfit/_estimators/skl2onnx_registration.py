"""Registers the estimators with skl2onnx once both are imported, in either order.

skl2onnx has no plugin mechanism, and its meta-estimators find converters only in its registry.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from weakref import WeakSet

_PACKAGE_NAME = "skl2onnx"
_pending_classes: WeakSet[type] = WeakSet()


def register_estimator_class(estimator_class: type) -> None:
    """Registers ``estimator_class`` now if skl2onnx is imported, and otherwise on its import."""
    _pending_classes.add(estimator_class)
    if sys.modules.get(_PACKAGE_NAME) is not None:
        _register_pending_classes()
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _register_pending_classes() -> None:
    converter = import_module("gradfit._estimators.skl2onnx_converter")
    while _pending_classes:
        converter.register_converter(_pending_classes.pop())


class _RegisteringLoader(Loader):
    """Runs ``loader``, and then registers the pending classes."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _register_pending_classes()


class _RegisteringFinder(MetaPathFinder):
    """Wraps the loader that the other finders return for skl2onnx, and ignores other modules."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _PACKAGE_NAME:
            return None
        # A preceding finder may have delegated to this one, so it is not called again.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _RegisteringLoader(spec.loader)
                return spec
        return None


_finder = _RegisteringFinder()
