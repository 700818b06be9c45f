from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.connectors.files.reading import problems, read, rows


@pytest.fixture
def table(tmp_path):
    def save(**columns):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    return save


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32(), 2), pa.large_list(pa.float64()), pa.list_(pa.float16()), pa.list_(pa.int8())]
)
def test_lists_of_any_numbers_are_arrays(table, kind):
    assert rows(table(e=pa.array([[1, 2], [3, None]], kind))) == [{"2:e": [1, 2]}, {"2:e": [3, None]}]


def test_the_types_that_warehouses_write(table):
    path = table(
        id=pa.array([Decimal(2**60 + 1)], pa.decimal128(20, 0)),
        time=pa.array([datetime(2024, 1, 31, 9, tzinfo=UTC)], pa.timestamp("ns", "UTC")),
        label=pa.array(["a"]).dictionary_encode(),
        price=pa.array([Decimal("1.25")]),
        new=[True],
        counts=pa.array([[("x", 2)]], pa.map_(pa.string(), pa.int64())),
        __index_level_0__=[5],
    )
    (batch,) = read(path)
    assert (batch.ids, batch.records.times.tolist(), batch.labels[0].label) == ([str(2**60 + 1)], [1706691600], "a")
    assert rows(path) == [{"object:columns": {"price": 1.25, "new=true": 1}, "object:counts": {"x": 2}}]


def test_a_tensor_is_an_array(table):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8.0).reshape(2, 2, 2))
    path = table(e=tensors, x=[1, 2])
    assert [row["4:e"] for row in rows(path)] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert rows(path, views={"x": "x"}) == [{"1:x": [1]}, {"1:x": [2]}]


@pytest.mark.parametrize(
    ("kind", "day", "endless"),
    [
        (pa.date32(), 1, 2**31 - 1),
        (pa.timestamp("us"), 86_400 * 10**6, 2**63 - 1),
        (pa.timestamp("ns"), 864 * 10**11, -(2**63) + 1),
    ],
)
def test_dates_are_seconds_and_infinity_is_missing(table, kind, day, endless):
    dates = pa.array([day, endless], kind)
    path = table(time=dates, at=dates, x=[1, 2], o=pa.StructArray.from_arrays([dates], ["at"]))
    first, second = rows(path)
    assert (first["object:columns"], first["object:o"]) == ({"at": 86_400, "x": 1}, {"at": 86_400})
    assert (second["object:columns"], second["object:o"]) == ({"x": 2}, {})
    np.testing.assert_equal(read(path)[0].records.times, [86_400, np.nan])


def test_wide_rows_come_in_small_batches(table):
    assert max(batch.records.nbytes for batch in read(table(e=[np.zeros(16_384)] * 300))) <= 2**24


def test_sparks_vectors_and_lists_in_strings_are_arrays(table):
    vector = {"type": 0, "size": 2, "indices": [1], "values": [2.5]}
    path = table(v=[vector, {"type": 1, "values": [0, 2.5]}], s=["{0,2.5}", "[0, 2.5]"])
    assert rows(path) == [{"2:v": [0, 2.5], "2:s": [0, 2.5]}] * 2


def test_the_column_that_holds_the_label_is_no_view(table):
    assert rows(table(x=[[1.0]], outcome=[{"class": "a"}]), label="outcome.class") == [{"1:x": [1]}]


def test_long_codes_keep_every_digit(table):
    found = rows(table(card=[2**60 + 1] * 40, amount=[1] * 40), categories=["card"])
    assert found[0] == {"object:columns": {f"card={2**60 + 1}": 1, "amount": 1}}


def test_rows_go_by_their_number_and_problems_name_it(table):
    assert problems(table(x=[1.0, 2.0], time=["2024-01-31", "soon"]))[1] == [1, 2]
    assert problems(table(x=[1.0, 2.0], id=["a", None]))[0][0].startswith(", row 2: no id")
