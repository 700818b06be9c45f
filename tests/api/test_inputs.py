"""A batch that comes as columns is read as its records are, one by one."""

import numpy as np
import pandas as pd
import pytest

from streamcot.api import inputs
from streamcot.events.decoder import Decoder
from streamcot.settings.fields import Fields
from tests.events.decoded import views

TABLE = pd.DataFrame(
    {
        "price": [np.nan, np.inf, -9999, *np.arange(37) / 3],
        "zip": [2**60 + n % 4 for n in range(40)],
        "new": [n % 2 == 0 for n in range(40)],
        "colour": [None, "7", *["red", "Blue"] * 19],
    }
)
NESTED = [{"box": {"w": n, "lid": {"a": n / 2, "b": "xy"[n % 2]}}, "n": None if n == 3 else n} for n in range(40)]


@pytest.mark.parametrize("fields", [{}, {"categories": ["zip", "price"], "ignore": ["new"]}])
@pytest.mark.parametrize(
    "batch", [TABLE, TABLE.assign(title="red shoes"), {"a": TABLE, "b": TABLE[["price"]]}, {"v": NESTED}]
)
def test_columns_are_read_as_their_rows(batch, fields):
    decoder, rows = Decoder(Fields(**fields)), inputs.rows(batch)
    singles = [views(decoder.records(inputs.as_views([row], ())))[0] for row in rows]
    assert views(decoder.records(inputs.as_views(rows, ()))) == singles and len(singles) == 40 and all(singles)
