"""Texts and objects have the same columns whether few or many are hashed at once."""

import random
from collections import Counter

import pytest
from xxhash import xxh32_intdigest

from streamcot.events import entries, hashing
from streamcot.events.terms import GAP
from tests.events.decoded import contents, decode


@pytest.mark.parametrize("at_once", [1, 400])
def test_a_term_is_counted_under_its_hash_whatever_the_table_held(monkeypatch, at_once):
    monkeypatch.setattr(hashing, "_SLOT_BITS", 6)
    monkeypatch.setattr(entries, "_BYTES_AT_ONCE", 3000)
    rng, vocabulary, names = random.Random(0), hashing.Vocabulary(()), {}
    words = [b"a" * n + end for n in range(1, 20) for end in (b"", b"b", b"\0", b"= c", "é".encode())]
    texts = [rng.choices(words, k=rng.choice([0, 1, 5, 60])) for _ in range(400)]
    for first in range(0, 400, at_once):
        some = texts[first : first + at_once]
        starts, columns, counts, openings = entries.hash_texts([(GAP * 2).join(text) for text in some], vocabulary)
        names |= vocabulary.new_names()
        for row, text in enumerate(some):
            own = slice(*starts[row : row + 2])
            expected = sorted(Counter(xxh32_intdigest(term) | 1 for term in text).items())
            assert list(zip(columns[own].tolist(), counts[own].tolist(), strict=True)) == expected
            assert openings[row] == b" ".join(text)[: entries.OPENING].rstrip(b"\0")
    assert names == {xxh32_intdigest(word) | 1: word.decode() for word in words}


def test_a_path_leads_into_views_that_are_parsed_as_structs():
    events = [{"id": n, "views": {"m": {"name": f"m{n % 3}", "load": n}, "note": "ok"}} for n in range(40)]
    events[20] = {"id": 3, "label": "bad"}
    whole, singles = decode(events, entity="views.m.name"), [decode([e], entity="views.m.name") for e in events]
    assert contents([whole]) == contents(singles)
    assert whole.records.entities.tolist() == [key for batch in singles for key in batch.records.entities.tolist()]
    assert len(set(whole.records.entities.tolist()) - {0}) == 3
