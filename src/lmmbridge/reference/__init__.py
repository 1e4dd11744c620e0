"""The textbook algebra. It shares no arithmetic with the engines, so that it can say which of them is right."""

from lmmbridge.reference.matrices import Solution, blup, solve

__all__ = ["Solution", "blup", "solve"]
