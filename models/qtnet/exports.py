"""Export names from a package without importing them, so that `qtnet --help` stays quick."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def lazy_exports(package: str, places: Mapping[str, str]) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, given each name's place as `module:attribute`."""

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(places[name])

    return find
