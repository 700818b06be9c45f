"""The two papers' claims on labelled files, and on generated views of known dependence.

    python benchmarks/papers.py FILE... [--seeds 10] [--plots docs/papers]

Co-training runs alone here, from labels-only logistic heads and with the default settings: no other method, no
stacking. Each file is shuffled and cut into labels, a pool and a test set, once for each seed.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import labelled
import numpy as np
from generated import Stream
from matplotlib.figure import Figure

from streamcot.features.maps import Features
from streamcot.learning.diagnostics import compare_views
from streamcot.learning.methods import logistic
from streamcot.learning.methods.cotraining import cotrain
from streamcot.learning.priors import estimate_priors
from streamcot.learning.risk import Rewrite, rewrite
from streamcot.learning.training_set import Inputs, TrainingSet, training_set
from streamcot.learning.windows import NOTE, Window
from streamcot.scoring.model import Block, featurise, softmax
from streamcot.settings.learning import LearningSettings

LABELS, POOL, TEST = 50, 2_000, 3_000  # a short file gives a third of its records to the test set
ITERATIONS = [0, 1, 2, 3, 5, 8]
POOLS = [0, 30, 100, 300, 700, 2_000]
DEPENDENCES = [0, 0.2, 0.4, 0.6, 0.8, 1]
DRAWS, WINDOW = 400, 200  # of labels whose risk is estimated; and the other labels that b is chosen from


@dataclass(frozen=True)
class Split:
    training: TrainingSet
    supervised: dict[str, np.ndarray]
    test: dict[str, Features]
    truth: np.ndarray  # of the test set

    def logits(self, iterations: int | None = None, pool: int = POOL) -> list[np.ndarray]:
        """Each view's on the test set, after co-training on the first records of the pool. The features stay."""
        training, rows = self.training, slice(self.training.labelled + pool)
        features = {view: own.take(rows) for view, own in training.features.items()}
        bases = {view: replace(own, present=own.present[rows], x=own.x[rows]) for view, own in training.bases.items()}
        settings = LearningSettings() if iterations is None else LearningSettings(iterations=iterations)
        part = replace(training, features=features, bases=bases, typical=training.typical[rows])
        weights = cotrain(part, self.supervised, settings)[0]
        blocks = [Block(bases[view].space, bases[view].head(own), single=True) for view, own in weights.items()]
        return [block(self.test) * self.test[block.space.views[0]].present[:, None] for block in blocks]

    def errors(self, iterations: int | None = None, pool: int = POOL) -> list[float]:
        """That of the worst view, which the paper bounds, and that of the views' vote."""
        logits = self.logits(iterations, pool)
        wrong = [np.mean(own.argmax(1) != self.truth) for own in [*logits, sum(logits)]]
        return [max(wrong[:-1]), wrong[-1]]

    def gamma(self) -> list[float]:
        """Agreement, independence and Γ of the labels-only heads, as means over the pairs of views."""
        logits = self.logits(0)
        pairs = [compare_views(a, b, self.truth) for n, a in enumerate(logits) for b in logits[:n]]
        disagreement, independence = np.mean(pairs, axis=0)
        return [1 - disagreement, independence, self.training.typical.mean() * (1 - disagreement) * independence]


def split(file: labelled.Labelled, seed: int) -> Split:
    order = np.random.default_rng(seed).permutation(np.flatnonzero(file.truth >= 0))
    test, rest = np.split(order, [min(TEST, len(order) // 3)])
    firsts = np.unique(file.truth[rest], return_index=True)[1]  # Every class gets a label.
    rows = np.r_[rest[firsts], np.delete(rest, firsts)][: (count := max(LABELS, 3 * len(firsts))) + POOL]
    notes = np.zeros(len(rows), NOTE)
    notes["label"], notes["weight"] = file.truth[rows], 1
    labelled, pool = (Window(file.records.take(rows), notes).take(part) for part in (slice(count), slice(count, None)))
    priors, trust = estimate_priors(np.bincount(labelled.notes["label"]).astype(float))
    training = training_set(
        Inputs(labelled, pool, np.ones(len(pool), bool), priors, trust, [], LearningSettings(), 0 * priors)
    )
    maps, bases = training.maps, training.bases
    supervised = {view: logistic.supervised(training, basis) for view, basis in bases.items()}
    return Split(training, supervised, featurise(maps, file.records.take(test)), file.truth[test])


def pnu(moments: Rewrite) -> np.ndarray:
    """The labels-only risk mixed with the positive-unlabelled or the negative-unlabelled one, whichever is better."""
    return min(np.diag((moments.u / (moments.curvature.diagonal() + 1e-12)).clip(0, 1)), key=moments.variance)


def variances(part: Split, seed: int) -> np.ndarray:
    """Mean squared errors: (cross-entropy, 0-1, priors from labels) × (supervised, PNU, equal covariance, optimal).

    The test set is the population, and the model is the labels-only vote.
    """
    rng, truth, probabilities = np.random.default_rng(seed), part.truth, softmax(sum(part.logits(0))).astype(float)
    k, surprise = probabilities.shape[1], -np.log(probabilities + 1e-3)
    priors, mistakes = np.bincount(truth, minlength=k) / len(truth), 1 - np.eye(k)[probabilities.argmax(1)]

    def drawn(losses: np.ndarray, count: int, known: bool) -> Rewrite:
        sizes = np.maximum(2, np.round(count * priors)).astype(int) if known else rng.multinomial(count, priors)
        rows = np.concatenate([rng.choice(np.flatnonzero(truth == m), sizes[m]) for m in np.flatnonzero(priors)])
        unlabelled = losses[rng.integers(len(truth), size=POOL)]
        return rewrite(losses[rows], truth[rows], unlabelled, priors if known else sizes / count)

    found = []
    for losses, known in ((surprise, True), (mistakes, True), (surprise, False)):
        risk, window = losses[np.arange(len(truth)), truth].mean(), drawn(losses, WINDOW, known)
        choices = [np.zeros(k), pnu(window) if k == 2 else np.full(k, np.nan), window.equal_covariance()]
        draws = [drawn(losses, LABELS, known) for _ in range(DRAWS)]
        squares = np.mean([[(draw.risk(b) - risk) ** 2 for b in [*choices, window.optimal()]] for draw in draws], 0)
        found.append(squares)
    return np.array(found)


def measure(file: labelled.Labelled, seeds: int) -> dict[str, np.ndarray]:
    """Means over the seeds."""
    parts = [split(file, seed) for seed in range(seeds)]
    squares = np.mean([variances(part, seed) for seed, part in enumerate(parts)], 0)
    return {
        "iterations": np.mean([[part.errors(count) for count in ITERATIONS] for part in parts], 0),
        "pools": np.mean([[part.errors(pool=pool) for pool in POOLS] for part in parts], 0),
        "gamma": np.mean([part.gamma() for part in parts], 0),
        "variances": squares[:, 1:] / squares[:, :1],
    }


def by_dependence(seeds: int) -> Iterator[np.ndarray]:
    for dependence in DEPENDENCES:
        found = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "events.jsonl")
                Stream(4_000, 24, classes=3, labelled=1, dependence=dependence, form="base64", seed=seed).write(path)
                part = split(labelled.read(path), seed)
            found.append([*part.errors(0), *part.errors(), *part.gamma()])
        yield np.mean(found, 0)


def _panels(titles: list[str], across: str, up: str) -> tuple[Figure, list]:
    figure = Figure((10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(titles))
    for ensemble, title in zip(panels, titles, strict=True):
        ensemble.set(title=title, xlabel=across)
        ensemble.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(up)
    return figure, panels


def plot_errors(results: dict[str, dict], key: str, steps: list[int], across: str) -> Figure:
    figure, panels = _panels(["The worst view", "The views' vote"], across, "error ÷ error from labels alone")
    panels[1].sharey(panels[0])
    for column, ensemble in enumerate(panels):
        ensemble.axhline(1, color="grey", linewidth=0.7)
        for name, result in results.items():
            errors = result[key][:, column]
            ensemble.plot(steps, errors / errors[0], marker=".", label=None if column else name)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_dependence(results: dict[str, dict], generated: np.ndarray) -> Figure:
    figure, (left, right) = _panels(["Generated views", "Γ against the gain"], "share of noise in common", "error")
    for column, name in enumerate(["worst view, labels alone", "vote, labels alone", "co-trained", "co-trained"]):
        left.plot(DEPENDENCES, generated[:, column], f"C{column % 2}.{'--' if column < 2 else '-'}", label=name)
    left.legend(ncols=2, frameon=False, loc="lower right")
    left.set_ylim(0)
    right.plot(generated[:, 6], generated[:, 2] / generated[:, 0], ".-", color="black", label="generated")
    for name, result in results.items():
        point = result["gamma"][2], result["pools"][-1, 0] / result["pools"][0, 0]
        right.plot(*point, "o")
        right.annotate(name, point, xytext=(4, 3), textcoords="offset points", fontsize=8)
    right.set(xlabel="Γ", ylabel="worst view: co-trained ÷ labels alone")
    right.legend(frameon=False)
    return figure


def plot_variances(results: dict[str, dict]) -> Figure:
    titles = ["Cross-entropy, priors known", "0-1 loss, priors known", "Cross-entropy, priors from labels"]
    figure, panels = _panels(titles, "mean squared error ÷ supervised", "")
    ratios = np.array([result["variances"] for result in results.values()])
    for case, ensemble in enumerate(panels):
        for way, name in enumerate(["PNU", "equal covariance", "optimal"]):
            rows = np.arange(len(ratios)) + 0.27 * way
            ensemble.barh(rows, ratios[:, case, way] - 1, 0.27, left=1, label=None if case else name)
        ensemble.set(xscale="log", xlim=(0.45, 10))
        ensemble.set_xticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
        ensemble.minorticks_off()
        ensemble.axvline(1, color="grey", linewidth=0.7)
        ensemble.set_yticks(np.arange(len(ratios)) + 0.27, [] if case else list(results))
        ensemble.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _table(first: str, names: list[str], rows: dict) -> None:
    print(f"\n| {first} | {' | '.join(names)} |\n| --- |{' ---: |' * len(names)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join('' if np.isnan(value) else f'{value:.3f}' for value in row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labelled records of two views or more")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw the plots here")
    options = parser.parse_args()
    results = {path.name.partition(".")[0]: measure(labelled.read(path), options.seeds) for path in options.files}
    generated = np.array(list(by_dependence(options.seeds)))

    names = ["worst view", "vote", "worst view, co-trained", "vote, co-trained", "agreement", "independence", "Γ"]
    _table("file", names, {name: [*r["pools"][0], *r["pools"][-1], *r["gamma"]] for name, r in results.items()})
    _table("dependence", names, dict(zip(DEPENDENCES, generated, strict=True)))
    names = [f"{way}, {case}" for case in ("known", "0-1", "counted") for way in ("PNU", "equal", "optimal")]
    _table("file", names, {name: result["variances"].ravel() for name, result in results.items()})
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
        for name, figure in {
            "iterations": plot_errors(results, "iterations", ITERATIONS, "co-training iterations"),
            "unlabelled": plot_errors(results, "pools", POOLS, "unlabelled records"),
            "dependence": plot_dependence(results, generated),
            "variance": plot_variances(results),
        }.items():
            figure.savefig(options.plots / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()
