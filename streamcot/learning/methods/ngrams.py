"""Softmax regression with a margin (Gimpel and Smith 2010) on all the words, word pairs and character pieces of text.

A term counts by its rarity, and by how often two labelled records that have it are of one class. The weights come from
stochastic gradient descent with dropout. Few classes compete for any one record, so with many the weights stay sparse.
"""

from typing import Any

import numpy as np

from streamcot.events.batch import Array, Sparse
from streamcot.events.hashing import run_starts
from streamcot.features.maps import FeatureMap
from streamcot.features.ngrams import DENSE_CELLS, NgramMap, NgramModel, Ngrams, dense, ngrams
from streamcot.features.terms import Terms, locate
from streamcot.learning.heads import FittedHead
from streamcot.learning.methods.protocol import Fit, Method, Needed
from streamcot.learning.training_set import TrainingSet
from streamcot.scoring.model import ScaledNgrams, softmax

ENTRIES = 6_000_000  # n-grams in the labelled records that are learned from
LONG = 128  # bytes; in a view whose mean text is longer, pieces cost most of the time and add little to the words
TERMS = 250_000  # the commonest
WEIGHTS = 750_000  # that a model keeps, the largest; while it is fitted, up to twice as many
RARITY, PURITY = 0.35, 0.3  # the powers of a term's inverse document frequency, and of its purity
MARGIN = 2.5  # by which the right class's logit is to lead
RATE = 3.5
DAMPING = 0.5  # of the steps of terms that many records of a batch share
EPOCHS = 4, 20  # the least and the most; between them one for each class,
WORK = 5e9  # as far as this many entries times classes times epochs allow
BATCHES = 16  # in an epoch; fewer do for few classes
DROPOUT = 0.6
NEGLIGIBLE = 0.003  # a probability that moves no weight


def fit_map(grams: list[Ngrams], labels: Array) -> NgramMap:
    """Purity is the chance that two records with the term share a class (Simpson's index), pulled toward a half."""
    n, slots = len(labels), np.concatenate([own.slots for own in grams])
    records = np.concatenate([np.tile(np.arange(n, dtype=np.int32), 3).repeat(np.diff(own.starts)) for own in grams])
    cells = slots.astype(np.int64) << 40 | (labels.astype(np.int64) << 24 | np.arange(n))[records]
    cells.sort()
    cells = cells[run_starts(cells)] >> 24  # a term and a class, once for each record
    firsts = run_starts(cells)
    in_class, slots = np.diff(firsts, append=len(cells)), cells[firsts] >> 16
    firsts = run_starts(slots)
    counts, alike = np.add.reduceat(in_class, firsts), np.add.reduceat(in_class * (in_class - 1), firsts)
    purity = (alike + 1) / (counts * (counts - 1) + 2)
    gains = (1 + np.log((n + 1) / (counts + 1))) ** RARITY * purity**PURITY
    kept = np.argsort(-counts, kind="stable")[:TERMS]
    return NgramMap(slots[firsts][kept].astype(np.int32), np.r_[0, gains[kept]].astype(np.float32))


def _documents(terms: NgramMap, grams: list[Ngrams]) -> Terms:
    """(n, terms): the sum of the views' rows, each of length 1, over the root of their number."""
    from scipy.sparse import csr_array

    n, parts = len(grams[0].lengths) // 3, []
    for rows, factors in map(terms, grams):
        adding = csr_array((factors / np.float32(len(grams) ** 0.5), (np.arange(3 * n) % n, np.arange(3 * n))))
        parts.append(adding @ rows)
    return sum(parts[1:], parts[0])


def descend(documents: Terms, labels: Array, importance: Array, classes: int) -> Any:
    """The (terms, classes) weights: an array, or a sparse matrix where that would be large."""
    from scipy.sparse import csr_array

    (n, terms), rng = documents.shape, np.random.default_rng(0)
    small, batches = terms * classes <= DENSE_CELLS, min(BATCHES, n, 2 * classes)
    weights: Any = np.zeros((terms, classes), np.float32) if small else csr_array((terms, classes), dtype=np.float32)
    shared = np.bincount(documents.indices, documents.data**2, terms) / batches
    steps = (1 / (1 + DAMPING * shared)).astype(np.float32)
    epochs = int(np.clip(min(classes, WORK / max(documents.nnz * classes, 1)), *EPOCHS))
    rates = np.linspace(RATE, 0, epochs * batches, endpoint=False, dtype=np.float32).reshape(epochs, -1)
    for epoch in rates:
        for rate, rows in zip(epoch, np.array_split(rng.permutation(n), batches), strict=True):
            x, right = documents[rows], (np.arange(len(rows)), labels[rows])
            x.data *= (rng.random(x.nnz, np.float32) > DROPOUT) / np.float32(1 - DROPOUT)
            x.eliminate_zeros()
            logits = dense(x @ weights)
            logits[right] -= MARGIN
            errors = np.ascontiguousarray(softmax(logits))
            errors[right] -= 1
            errors *= (rate * importance[rows, None]) * (np.abs(errors) > NEGLIGIBLE)
            x.data *= steps[x.indices]
            weights -= x.T @ errors if small else x.T.tocsr() @ csr_array(errors)
            if not small and weights.nnz > 2 * WEIGHTS:
                weights = _largest(weights, 3 * WEIGHTS // 2)
    return weights


def _largest(weights: Any, count: int) -> Any:
    if weights.nnz > count:
        sizes = np.abs(weights.data)
        weights.data[sizes <= np.partition(sizes, -count - 1)[-count - 1]] = 0
        weights.eliminate_zeros()
    return weights


def fit_model(grams: list[Ngrams], labels: Array, importance: Array, classes: int) -> NgramModel:
    """One model for these views of the labelled records."""
    from scipy.sparse import csr_array

    terms = fit_map(grams, labels)
    weights = _largest(csr_array(descend(_documents(terms, grams), labels, importance, classes)), WEIGHTS)
    parts = weights.indptr.astype(np.int32), weights.indices.astype(np.int16), weights.data.astype(np.float16)
    return NgramModel(terms, classes, *parts)


def _terms(rows: Sparse, feature_map: FeatureMap) -> Sparse:
    """Without those of an object's columns that are read as a table."""
    if feature_map.columns is None:
        return rows
    kept = ~locate(feature_map.columns.hashes, rows.columns)[1]
    return Sparse(rows.present, np.r_[0, kept.cumsum()][rows.starts], rows.columns[kept], rows.values[kept])


def _bytes(rows: Sparse) -> int:
    return 0 if rows.openings is None else int(np.strings.str_len(rows.openings).sum())


def fit(training: TrainingSet, _: Needed) -> Fit:
    labels, heads = training.all_labels, {}
    for views, teaching in training.vocabularies():
        if views[0].startswith("object:") and training.has_few_terms(views[0]):
            continue
        texts = {view: _terms(own, training.maps[view]) for view in views if (own := labels.features[view].words)}
        pieces = {view: _bytes(own) <= LONG * int(own.present.sum()) for view, own in texts.items()}
        entries = sum(2 * len(texts[view].columns) + 2 * pieces[view] * _bytes(texts[view]) for view in teaching)
        if not entries:
            continue
        rows, importance = labels.some(len(labels.labels) * ENTRIES // entries)
        numbers = training.classes[labels.labels[rows]]
        grams = [ngrams(texts[view].take(rows), pieces[view]) for view in teaching]
        model = fit_model(grams, numbers, importance, len(training.offsets))
        for view in views:
            basis = training.bases[view]
            zeros = np.zeros((basis.x.shape[1], len(training.classes)), np.float32)
            heads[view] = FittedHead(basis, zeros, zeros[:0], ngrams=[ScaledNgrams(view, model, [1.0], pieces[view])])
    return Fit(heads)


METHOD = Method("ngrams", prior_weight=2.0, fit=fit)
