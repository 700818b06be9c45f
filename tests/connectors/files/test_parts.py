"""Folders of parts."""

from itertools import pairwise

import numpy as np
import pytest

from streamcot.errors import UserError
from tests.connectors.files.reading import opened, problems, read, rest, rows
from tests.connectors.files.test_source import CLEAN, EVENTS, as_csv, as_jsonl, as_parquet
from tests.events.decoded import contents

CUTS = [0, 0, 1, *range(10, 101, 10)]  # The first part is empty, and the second too small to show what it holds.


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.fixture(params=[as_jsonl, as_csv, as_parquet])
def parts(request, tmp_path):
    slices = [EVENTS[start:stop] for start, stop in pairwise(CUTS)]
    files = {f"part-{n}": request.param(events) if events or n else b"" for n, events in enumerate(slices)}
    return folder(tmp_path / "out", files | {"_SUCCESS": b"", ".part-1.crc": b"crc", "_temporary/0/part-3": b"x"})


def test_parts_are_read_as_one_file(parts):
    assert contents(read(parts)) == CLEAN


@pytest.mark.parametrize("polls", [1, 6])
def test_reading_goes_on_within_a_part_even_if_the_folder_has_moved(parts, polls):
    with opened(parts, 7) as source:
        source.start([])
        first, marks = [source.poll(1) for _ in range(polls)], source.marks()
    with opened(parts.rename(parts.with_name("moved"))) as source:
        assert source.start(marks).resumed
        assert contents([*first, *rest(source)]) == CLEAN
        marks = source.marks()
    with opened(parts.with_name("moved")) as source:
        assert source.start(marks).resumed and not rest(source)


def test_records_of_earlier_parts_are_read_again_for_late_labels(parts, saved):
    with opened(parts) as source:
        source.start([])
        wanted = np.concatenate([batch.places for batch in rest(source)])[[0, 7, 64, 99]]
        again, marks = source.reread(wanted), source.marks()
    with opened(saved(as_jsonl(EVENTS[50:55]), "next.jsonl")) as source:
        source.start(marks)
        assert contents([source.reread(wanted)])[0] == contents([again])[0] == [CLEAN[0][n] for n in (0, 7, 64, 99)]


def test_the_path_gives_columns_and_tells_numbered_rows_apart(tmp_path):
    names = ["label=a%20b/size=3/part-0.csv", "label=__HIVE_DEFAULT_PARTITION__/size=10/part-0.csv"]
    root = folder(tmp_path, dict.fromkeys(names, b"x,y\n1,2\n"))
    assert [event.label for batch in read(root) for event in batch.labels] == ["a b"]
    assert [row["object:columns"]["size"] for row in rows(root)] == [10, 3]
    assert problems(root)[1] == [f"{name}:2" for name in reversed(names)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"_SUCCESS": b""}, "no data files"),
        ({"part-0": b"", "part-1": b""}, "holds no records"),
        ({"_delta_log/0.json": b"{}", "part-0": as_parquet(EVENTS)}, "a Delta table"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(folder(tmp_path, files))
