"""Word pairs and character pieces, and the model on them."""

import io

import numpy as np
import pytest
from msgspec import structs

from streamcot.events.batch import concatenate
from streamcot.events.decoder import Decoder
from streamcot.features.ngrams import NgramModel, ngrams
from streamcot.learning import refit
from streamcot.learning.ensemble.members import member_logits
from streamcot.learning.methods import ngrams as method
from streamcot.learning.training_set import training_set
from streamcot.scoring.model import featurise
from streamcot.settings.fields import Fields
from streamcot.state import codec
from streamcot.state.migrations import features as migration
from streamcot.state.migrations.tree import Arrays
from tests.learning.blobs import inputs_of


def records(texts, **view):
    return Decoder(Fields(views={"t": {"fields": "t", **view}})).records([{"t": text} for text in texts])


def rows(texts):
    return records(texts).views["text:t"]


def parts(text):
    """The slots of its words, of its pairs and of its pieces."""
    grams = ngrams(rows([text]))
    return [set(own.tolist()) for own in np.split(grams.slots, grams.starts[1:3])]


def model_of(texts, labels):
    return method.fit_model([ngrams(rows(texts))], np.array(labels), np.ones(len(texts), np.float32), max(labels) + 1)


def products(classes, each, seed):
    """Titles that share their common words, and differ in a code."""
    rng, labels = np.random.default_rng(seed), np.tile(np.arange(classes), each)
    return [f"brand{y % 7} w{rng.integers(30)} kx{y * 7919 % 100_003}b w{rng.integers(30)}" for y in labels], labels


def test_pairs_tell_word_orders_apart():
    model = model_of(["from savings to card", "from card to savings"] * 4, [0, 1] * 4)
    assert model(rows(["move it from card to savings", "savings to card please"])).argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("known", "new"),
    [(["refund", "delivery"], ["refunded", "delivry"]), (["возврат", "доставка"], ["возврата", "доставки"])],
)
def test_pieces_read_words_that_were_never_seen(known, new):
    assert model_of(known * 4, [0, 1] * 4)(rows(new)).argmax(1).tolist() == [0, 1]


def test_a_number_and_its_unit_make_the_same_pair_with_a_space_or_without():
    assert parts("phone 64gb")[1] == parts("Phone, 64 GB")[1] != parts("phone 32gb")[1]


def test_a_text_is_scored_alike_alone_and_among_odd_ones():
    texts = ["red shoes", "!!!", None, "x" * 5000, "é" * 200 + " 靴", "tax\x00 return\n", "a", "\ud83d", "blue shoes"]
    model, together = model_of(["red shoes", "tax return", "a x"], [0, 1, 2]), rows(texts)
    alone = np.vstack([model(rows([text])) if text else np.zeros((1, 3)) for text in texts])
    assert np.array_equal(model(together), alone) and np.isfinite(alone).all() and not alone[1].any()


def test_a_word_that_says_nothing_of_the_class_counts_for_less():
    texts = [f"{('red', 'blue', 'green', 'pink')[n % 4]} {'abcd'[n // 4 % 4] * 2}" for n in range(160)]
    terms = model_of(texts, [n % 4 for n in range(160)]).map
    red, noise = (terms.gains[terms.places[min(parts(word)[0])]] for word in ("red", "aa"))
    assert red > 1.4 * noise


def test_with_2000_classes_the_model_is_bounded_right_and_the_same_once_stored(monkeypatch):
    monkeypatch.setattr(method, "WEIGHTS", 100_000)
    monkeypatch.setattr(method, "EPOCHS", (3, 3))
    texts, labels = products(2000, 2, seed=0)
    model = model_of(texts, labels.tolist())
    data = b"".join(codec.encode("fleet", codec.pack(model)))
    new = rows(products(2000, 1, seed=1)[0])
    assert len(data) < 1_000_000 and (model(new).argmax(1) == np.arange(2000)).mean() > 0.95
    assert np.array_equal(codec.decode("fleet", io.BytesIO(data), NgramModel)(new), model(new))


def test_stored_texts_get_their_spellings_back():
    old = rows(["Red shoes", "tax"])
    names = {str(column): word for word in ("shoes", "tax") for column in rows([word]).columns.tolist()}
    node, arrays = {"type": "Sparse", "starts": 0, "columns": 1}, Arrays([old.starts, old.columns])
    migration.snapshot({"shapes": {"names": names}, "windows": [{"views": {"text:t": node}}]}, arrays)
    assert arrays[node["openings"]].tolist() == [b"shoes", b"tax"]


@pytest.mark.parametrize(("old", "reads_words"), [(90, False), (20, True)])
def test_embeddings_that_were_stored_without_words_go_on_teaching(old, reads_words):
    y = np.arange(300) % 3
    texts = [f"{('red shoes', 'tax return', 'green salad')[label]} number {n % 11}" for n, label in enumerate(y)]
    new = records(texts, encoder="wordllama")
    ((key, view),) = new.views.items()
    bare = structs.replace(new, views={key: structs.replace(view, words=None)})
    mixed = concatenate([bare.take(slice(old)), new.take(slice(old, None))])
    ensemble = refit.fit_ensemble(training_set(inputs_of(mixed, y, 100)))
    logits = member_logits(ensemble.groups, featurise(ensemble.maps, new), 3)
    assert (f"ngrams/{key}" in logits) == reads_words and not ensemble.failed
    assert all((own.argmax(1) == y).mean() > 0.95 for own in logits.values())
    assert np.isfinite(member_logits(ensemble.groups, featurise(ensemble.maps, bare), 3)["linear"]).all()
