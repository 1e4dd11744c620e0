"""Every error that a user can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class LmmBridgeError(Exception):
    """The base of all of lmmbridge's errors."""


class FormulaError(LmmBridgeError):
    """A formula or an R call cannot be read."""


class ModelError(LmmBridgeError):
    """The parts of a model do not go together."""


class DataError(LmmBridgeError):
    """The data cannot support the model."""


class UnsupportedModel(LmmBridgeError):
    """This engine cannot fit this model."""


class EngineUnavailable(LmmBridgeError):
    """An engine is not installed here."""


class EngineError(LmmBridgeError):
    """An engine stopped with an error, crashed or ran out of time."""


def choices(name: object, known: Iterable[object], most: int = 12) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    names = [str(option) for option in known]
    folded = {option.casefold(): option for option in names}
    if close := get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.7):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from: {', '.join(names[:most])}{', ...' if len(names) > most else ''}."
