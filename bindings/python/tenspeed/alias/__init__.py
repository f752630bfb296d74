"""Makes `import onnxruntime` mean Tenspeed: call `install()`, or run `python -m tenspeed.alias script.py`."""

import importlib
import os
import sys

__all__ = ["install"]

# The module and its distribution's metadata are plain files, so that any process and any tool can find them by path.
# The metadata has the older form, since wheel builders leave out a .dist-info folder inside a package.
_SITE = os.path.join(os.path.dirname(__file__), "site")


def install() -> None:
    """Holds for this process and its children. It must come before the first import of ONNX Runtime."""
    imported = sys.modules.get("onnxruntime")
    if imported is not None and getattr(imported, "package_name", None) != "tenspeed":
        raise RuntimeError("the alias must be installed before onnxruntime is imported, but it is imported already")
    sys.path[:] = [_SITE, *(path for path in sys.path if path != _SITE)]
    _reach_children()
    # Now, so that later changes of the path cannot undo it.
    importlib.import_module("onnxruntime")


def _reach_children() -> None:
    paths = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_SITE, *(path for path in paths if path != _SITE)])
