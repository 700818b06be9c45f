import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamcot.events.batch import Records, concatenate
from streamcot.events.decoder import Decoder
from streamcot.events.shapes import MAX_NAMES, Shapes
from streamcot.settings.fields import Fields
from tests.connectors.files.reading import read
from tests.events.decoded import decode


def entities(batch):
    return [batch.names.get(key) for key in batch.records.entities.tolist()]


def events(values, width=1):
    return [{"id": n, "entity": value, "views": {"v": [0.5] * width}} for n, value in enumerate(values)]


def test_an_entity_is_spelt_as_an_id_is():
    batch = decode(events(["m1", 7, "7", 7.0, ["a", 1], None, "", {"deep": {"er": 1}}]))
    assert entities(batch) == ["m1", "7", "7", "7", "a/1", None, None, None]
    assert len(set(batch.records.entities[1:4])) == 1 and not batch.records.entities[5:].any()
    assert entities(decode(events(["m1", "m2"] * 20, width=30))) == ["m1", "m2"] * 20


def test_it_can_be_any_field_or_the_key_but_never_the_label():
    rows = [{"id": 1, "at": {"machine": "m1"}, "x": 1, "entity": "ORG"}]
    assert entities(decode(rows, views={"x": "x"}, entity="at.machine")) == ["m1"]
    assert entities(decode(rows, keys=[b"k9"], views={"x": "x"}, entity="$key")) == ["k9"]
    assert entities(decode(rows, views={"x": "x"}, label="entity")) == [None]


def test_files_and_python_dicts_give_the_same_hashes(tmp_path):
    expected = decode(events([7, 8])).records.entities.tolist()
    (tmp_path / "a.csv").write_text("Entity,x,label\n7,1,a\n8,2,b\n")
    pq.write_table(pa.table({"entity": [7, 8], "x": [1, 2]}), tmp_path / "a.parquet")
    items = [{"entity": 7, "x": 1}, {"entity": "8", "x": 2}]
    found = [read(tmp_path / name)[0].records for name in ("a.csv", "a.parquet")]
    for records in [*found, Decoder(Fields(views={"x": "x"})).records(items)]:
        assert records.entities.tolist() == expected and len(records.views) == 1


def test_entities_follow_their_records_and_are_zero_where_none_were_stored():
    records = decode(events(["a", "b"])).records
    old = msgspec.convert({"keys": 0, "times": 0}, Records, dec_hook=lambda *_: np.ones(3, np.uint64))
    assert concatenate([old, records.take(np.array([1]))]).entities.tolist() == [0, 0, 0, records.entities[1]]


def test_the_latest_entities_and_the_columns_keep_their_names_among_many():
    shapes = Shapes()
    shapes.admit(decode([{"id": 1, "views": {"v": "shoes"}}]))
    for first in range(0, 60_000, 4000):
        shapes.admit(decode(events(["steady", *range(first, first + 4000)])))
    assert len(shapes.names) <= MAX_NAMES and {"shoes", "steady", "55999", "59999"} <= set(shapes.names.values())
