"""One mixed model or GEE, several engines, one kind of result, and a reference that says who is right."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmmbridge._api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # The public names load on first use, so that `lmmbridge --help` does not wait for pandas.
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if find_spec(f"{__name__}.{name}") if name.isidentifier() else None:
        return import_module(f"{__name__}.{name}")
    if name == "__all__" or not name.startswith("_"):
        api = import_module("lmmbridge._api")
        globals().update({public: getattr(api, public) for public in (*api.__all__, "__all__")})
    if name not in globals():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
