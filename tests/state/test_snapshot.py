import functools
import hashlib
import json
import math
import operator
import re
import tracemalloc
from typing import Any

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import Struct

from streamcot.errors import UserError
from streamcot.events.batch import SERVED, Array, Dense, Label, Rows, Sparse
from streamcot.state import snapshot
from streamcot.state.snapshot import Damaged, pack, read, write

fuzz = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


class Tree(Struct):
    floats: list[float] = []
    labels: list[Label] = []
    by_key: dict[int, tuple[int, str]] = {}
    arrays: list[Array | None] = []
    views: dict[str, Rows] = {}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.snapshot"


def restored(path, tree):
    write(path, pack(tree))
    return read(path, Tree)


def sample():
    return Tree([1.5], ["a"], {1: (2, "b")}, [np.arange(5.0), np.zeros(2, SERVED)])


def test_values_that_json_tends_to_lose_come_back(path):
    labels = [1, 1.5, "1", True, "靴\n\ud800"]
    back = restored(path, Tree([math.nan, -math.inf, np.float64(0.1), 5e-324], labels, {2**64 - 1: (2**63, "")}))
    assert repr(back.floats) == "[nan, -inf, 0.1, 5e-324]"
    assert repr(back.labels) == repr(labels)
    assert back.by_key == {2**64 - 1: (2**63, "")}


def test_arrays_keep_their_type_layout_and_sharing(path):
    shared = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    arrays = [shared, np.array([(1, -1, 0.5)], SERVED), np.empty((0, 7)), np.arange(9)[::2], np.array(np.nan), shared]
    back = restored(path, Tree(arrays=[*arrays, None])).arrays
    assert [(a.dtype, a.shape, a.tobytes()) for a in back[:-1]] == [(a.dtype, a.shape, a.tobytes()) for a in arrays]
    assert back[0].flags.f_contiguous and back[0] is back[5] and back[6] is None


def test_tagged_unions_come_back_as_their_own_type(path):
    one = np.ones(1)
    back = restored(path, Tree(views={"a": Dense(one, one), "b": Sparse(one, one, one, one)}))
    assert [type(view) for view in back.views.values()] == [Dense, Sparse]


def test_a_packed_copy_does_not_follow_later_changes(path):
    tree = sample()
    packed = pack(tree)
    tree.floats.append(2.0)
    write(path, packed)
    assert read(path, Tree).floats == [1.5]


def test_what_would_need_pickle_is_refused():
    with pytest.raises(TypeError, match="cannot hold"):
        pack(Tree(arrays=[np.array([object()])]))


def test_a_new_field_takes_its_default(path):
    class Later(Tree):
        added: int = 7

    write(path, pack(sample()))
    assert read(path, Later).added == 7


class Pair(Struct, array_like=True):
    first: Tree


class Nest(Struct):
    trees: dict[int, list[tuple[int, Tree | None]]]
    pair: Pair | None
    free: Any
    inner: "Nest | None" = None


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([], "$.extra"),
        (["trees", "5", 1, 1], "$.trees.5[1][1].extra"),
        (["inner", "pair", 0, "views", "b"], "$.inner.pair[0].views.b.extra"),
        (["pair"], "$.pair[1]"),
    ],
)
def test_an_unknown_key_is_refused_at_any_depth(path, steps, named):
    one = np.ones(1)
    pair = Pair(Tree(views={"a": Dense(one, one), "b": Sparse(one, one, one, one)}))
    packed = pack(Nest({5: [(0, None), (1, Tree())]}, pair, {"any": {"key": 1}}, Nest({}, pair, None)))
    write(path, packed)
    assert read(path, Nest).free == {"any": {"key": 1}}
    packed = packed._replace(tree=json.loads(json.dumps(packed.tree)))
    node = functools.reduce(operator.getitem, steps, packed.tree)
    node.append(1) if isinstance(node, list) else node.update(extra=1)
    write(path, packed)
    with pytest.raises(UserError, match=re.escape(f"it has the field {named}, which")):
        read(path, Nest)


def test_the_settings_are_read_on_their_own(path):
    assert snapshot.settings(path) is None
    write(path, pack({"settings": {"label": "kind"}, "weights": np.ones(3), "mean": math.nan}))
    assert snapshot.settings(path) == {"label": "kind"}
    path.write_bytes(path.read_bytes()[:40])
    assert snapshot.settings(path) is None


def sealed(body):
    return body + hashlib.sha256(body).digest()


def test_a_newer_format_is_refused_and_not_taken_for_damage(path):
    path.write_bytes(sealed(b"streamcot snapshot 99\n"))
    with pytest.raises(UserError, match="use the version that wrote it"):
        read(path, Tree)


def test_restoring_needs_no_second_copy_of_the_arrays(path):
    write(path, pack(Tree(arrays=[np.ones(2_000_000)])))
    tracemalloc.start()
    array = read(path, Tree).arrays[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * array.nbytes


@fuzz
@given(start=st.integers(0, 600), length=st.integers(0, 600), patch=st.binary(max_size=8))
def test_any_change_to_the_file_is_noticed(path, start, length, patch):
    if not (whole := path.with_name("whole")).exists():
        write(whole, pack(sample()))
    good = whole.read_bytes()
    path.write_bytes(bad := good[:start] + patch + good[start + length :])
    if bad != good:
        with pytest.raises(Damaged):
            read(path, Tree)


@fuzz
@given(start=st.integers(0, 450), patch=st.binary(min_size=1, max_size=4) | st.sampled_from([b"9", b"[", b"null"]))
def test_nonsense_under_a_good_checksum_opens_or_is_refused_clearly(path, start, patch):
    if not (whole := path.with_name("whole")).exists():
        write(whole, pack(sample()))
    body = whole.read_bytes()[:-32]
    path.write_bytes(sealed(body[:start] + patch + body[start + len(patch) :]))
    try:
        assert isinstance(read(path, Tree), Tree)
    except UserError as error:
        assert str(path) in str(error)
