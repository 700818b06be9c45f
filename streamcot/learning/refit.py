"""A refit: new feature maps and heads from frozen windows. It shares nothing, so it can run on another thread."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from streamcot.events.batch import Array
from streamcot.learning.diagnostics import Diagnosis, diagnose
from streamcot.learning.ensemble.members import Ensemble, Member, MemberGroup, TreeMember
from streamcot.learning.ensemble.prequential import PrequentialWindow
from streamcot.learning.heads import FittedHead
from streamcot.learning.methods import METHODS
from streamcot.learning.methods.protocol import Fit, Method
from streamcot.learning.training_set import Inputs, TrainingSet, training_set
from streamcot.learning.windows import Window
from streamcot.scoring.model import Head

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refitted:
    ensemble: Ensemble
    diagnosis: Diagnosis
    data_version: int  # that it began from
    received: int  # labels by then


@dataclass(frozen=True)
class RefitJob:
    inputs: Inputs
    data_version: int
    previous: Ensemble
    prequential: PrequentialWindow
    received: int = 0  # labels so far
    kept: Mapping[str, TreeMember] = field(default_factory=dict)  # trees that are not due to be fitted again
    reweigh: Callable[[Window], Window] | None = None  # see `learning/young.py`

    def __call__(self) -> Refitted:
        inputs, ensemble = self.inputs, Ensemble(priors=self.inputs.priors)
        if self.reweigh:
            inputs = dataclasses.replace(inputs, labelled=self.reweigh(inputs.labelled))
        try:
            if np.ptp(inputs.labelled.notes["label"]):
                with np.errstate(all="ignore"):  # A head that is not finite is refused.
                    ensemble = fit_ensemble(training_set(inputs), self.received, self.kept)
        except np.linalg.LinAlgError as error:
            log.warning("no features could be fitted, so the last refit's heads go on serving: %s", error)
            ensemble = replace(self.previous, pseudo_labels={}, failed=["features"])
        share = len(inputs.pool) / (len(inputs.pool) + len(inputs.labelled))
        diagnosis = diagnose(self.prequential, inputs.priors, share, inputs.settings)
        return Refitted(ensemble, diagnosis, self.data_version, self.received)


def fit_ensemble(training: TrainingSet, received: int = 0, kept: Mapping[str, TreeMember] | None = None) -> Ensemble:
    """Fit each method in turn, and group their heads by the space that they read."""
    fits: dict[str, Fit] = {}
    groups: dict[int, MemberGroup] = {}
    trees = {name: own for name, own in (kept or {}).items() if own.trees.views.keys() <= {*training.serving}}
    for method in [method for method in METHODS.values() if method.name not in trees]:
        fits[method.name] = fit = _fit(method, training, fits)
        if fit.trees:
            trees[method.name] = TreeMember(fit.trees, received, len(training.inputs.labelled))
        if fit.problem:
            log.warning("the method %s sits this refit out: %s", method.name, fit.problem)
        for view, head in fit.all_heads:
            if view is not None and view in training.teachers:
                head = head.shrunk(training, training.maps[view].reliability)
            group = groups.setdefault(id(head.basis), MemberGroup(head.basis.space, []))
            group.members.append(Member(method.name, view, _servable(head, training, method)))
    return Ensemble(
        maps=training.maps,
        groups=list(groups.values()),
        trees=dict(sorted(trees.items())),
        core=training.usual_views(labelled=False),
        gone=[view for view in training.teachers if view not in training.serving],
        states={name: fit.state for name, fit in fits.items() if fit.state},
        priors=training.inputs.priors,
        offsets=training.offsets,
        pseudo_labels=dict(sum((Counter(fit.pseudo_labels) for fit in fits.values()), Counter[str]())),
        failed=[name for name, fit in fits.items() if fit.problem],
    )


def _fit(method: Method, training: TrainingSet, fits: Mapping[str, Fit]) -> Fit:
    try:
        fit = method.fit(training, {name: fits[name] for name in method.needs if name in fits})
    except np.linalg.LinAlgError as error:
        return Fit(problem=str(error))
    except Exception as error:  # The other methods can still serve. The tests fail on any logged traceback.
        log.exception("a bug in the method %s", method.name)
        return Fit(problem=repr(error))
    finite = all(np.isfinite(head.logits).all() for _, head in fit.all_heads)
    return fit if finite else Fit(problem="its logits are not finite")


def _servable(head: FittedHead, training: TrainingSet, method: Method) -> Head:
    """Over all the learner's classes, and for features as the scorer has them."""

    def over_all_classes(values: Array) -> Array:
        wide = np.zeros((len(values), len(training.offsets)), np.float32)
        wide[:, training.classes] = values
        return wide

    weights = over_all_classes(head.weights)
    if method.uses_pool:  # It has seen the true mix of classes, which the model adds to every head.
        weights[-1, training.classes] -= training.offsets[training.classes]
    terms = {view: over_all_classes(own) for view, own in head.terms.items()}
    return replace(head.basis.head(weights, terms), ngrams=head.ngrams)
