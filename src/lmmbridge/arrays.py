"""The array type that the package annotates with."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
