"""The bundled data.

sleepstudy: reaction times under sleep restriction, from Belenky et al. (2003), Journal of Sleep Research 12, 1-12.
skin: simulated water loss at four body sites. readmission: a simulated binary outcome at four visits.
"""

from importlib.resources import files

import pandas as pd

from lmmbridge.errors import DataError, choices

# Each data set's factors, with their levels where the order is not the sorted one.
FACTORS: dict[str, dict[str, list[str] | None]] = {
    "sleepstudy": {"Subject": None},
    "skin": {
        "id": [str(person) for person in range(1, 81)],
        "site": ["forearm", "hand", "shin", "back"],
        "group": None,
        "sex": None,
        "phototype": None,
    },
    "readmission": {},
}


def load(name: str) -> pd.DataFrame:
    """A new frame of "sleepstudy", "skin" or "readmission"."""
    if name not in FACTORS:
        raise DataError(f"There is no data set {name!r}. {choices(name, FACTORS)}")
    with files(__package__).joinpath(f"{name}.csv").open("rb") as source:
        frame = pd.read_csv(source, dtype=dict.fromkeys(FACTORS[name], str))
    return frame.assign(**{column: pd.Categorical(frame[column], levels) for column, levels in FACTORS[name].items()})
