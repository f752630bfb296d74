"""The module `onnxruntime`, whose submodules are Tenspeed's own objects under a second name."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

import tenspeed

_SUBMODULES = ("backend", "capi", "quantization", "transformers")


def _own_name(name: str) -> str:
    return "tenspeed" + name.removeprefix("onnxruntime")


class _Submodules:
    """A finder and loader. Loading the files anew would give each class a twin."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "onnxruntime" or rest.partition(".")[0] not in _SUBMODULES:
            return None
        own = importlib.util.find_spec(_own_name(name))
        if own is None:
            return None
        is_package = own.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=own.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_own_name(module.__name__))

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m`."""
        own: Any = importlib.util.find_spec(_own_name(name))
        code: CodeType | None = own.loader.get_code(own.name)
        return code


_SUBMODULE_FINDER = _Submodules()


def become_onnxruntime(names: dict[str, Any]) -> None:
    names.update({name: getattr(tenspeed, name) for name in tenspeed.__all__})
    # Programs compare the version with ONNX Runtime's releases.
    release = tenspeed.get_version_string()
    names.update(__all__=list(tenspeed.__all__), __version__=release, version=release, package_name="tenspeed")
    # It is a package with no folder, so that nothing is ever looked for among ONNX Runtime's files.
    names["__path__"] = names["__spec__"].submodule_search_locations = []
    if _SUBMODULE_FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _SUBMODULE_FINDER)
