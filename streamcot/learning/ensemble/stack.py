"""The stacked ensemble: its members, their prequential predictions, their weights, and the model that follows."""

import numpy as np
from msgspec import Struct, field, structs

from streamcot.events.batch import Array
from streamcot.features.spaces import having
from streamcot.learning.ensemble.blending import GROWTH, SERVED, TWIN, Blender
from streamcot.learning.ensemble.members import Ensemble, Member, MemberGroup, member_logits
from streamcot.learning.ensemble.prequential import COMPANIONS, LABELS, PrequentialWindow
from streamcot.learning.ensemble.stacker import Stacker
from streamcot.learning.ensemble.weights import memory
from streamcot.learning.methods import METHODS
from streamcot.learning.priors import has_rare_class, novelty
from streamcot.learning.windows import Window
from streamcot.scoring.model import Model, featurise, pad_classes
from streamcot.scoring.scorer import MERGED

NEGLIGIBLE = 0.02  # of the weight


class Stack(Struct):
    ensemble: Ensemble = field(default_factory=Ensemble)
    updated: list[MemberGroup] = []  # of the methods that follow the labels between refits
    prequential: PrequentialWindow = field(default_factory=PrequentialWindow)
    stacker: Stacker = field(default_factory=Stacker)
    blender: Blender = field(default_factory=Blender)

    @property
    def groups(self) -> list[MemberGroup]:
        return self.ensemble.groups + self.updated

    def most_tested(self, classes: int) -> int:
        """How many labels the prequential windows can take at once."""
        return self.blender.room(classes) if self.ensemble.trees else LABELS

    def test(self, labels: Window, shifts: Array, served: Array, others: Array, held: int) -> None:
        """Note what every member predicts for labels that it has not learned.

        `shifts` are their (n, classes) prior shifts, and `served` the model's probabilities for them. `others` are
        those for recent unlabelled records, and `held` is the size of the label window.
        """
        ensemble, features, classes = self.ensemble, featurise(self.ensemble.maps, labels.records), shifts.shape[1]
        others = others[:: max(1, len(others) // (COMPANIONS * len(labels)))]
        tested = PrequentialWindow(labels.notes, member_logits(self.groups, features, classes), shifts, served, others)
        self.prequential = self.prequential.extended(tested, classes, max(LABELS, int(3 * memory(held, classes))))
        if ensemble.trees and ensemble.core and features.keys() >= {*ensemble.core}:
            offsets, rows = pad_classes(ensemble.offsets, classes), having(features, ensemble.core)
            heads = zip((SERVED, TWIN), self.stacker.logits(tested), strict=True)
            logits = {name: own + offsets for name, own in heads}
            logits |= {name: member.trees(labels.records) for name, member in ensemble.trees.items()}
            self.blender.add(labels.notes[rows], {name: own[rows] for name, own in logits.items()}, classes)

    def update(self, labelled: Window, classes: int) -> None:
        """Fit the methods that follow the labels between refits. A negligible one rests, unless a class is new."""
        self.updated = [g for g in self.updated if self._negligible(g) and classes == len(self.ensemble.priors)]
        resting = {group.members[0].method for group in self.updated}
        for name, state in self.ensemble.states.items():
            update = None if name in resting else METHODS[name].update
            if fitted := update and update(state, self.ensemble.maps, labelled, classes):
                self.updated.append(MemberGroup(fitted[0], [Member(name, None, fitted[1])]))

    def adopt(self, ensemble: Ensemble, labelled: Window, classes: int, audited: bool) -> None:
        if {*ensemble.core} < {*self.ensemble.core}:
            self.prequential = self.prequential.narrowed(ensemble.core)
        self.ensemble, self.updated = ensemble, []
        self.update(labelled, classes)
        self.stacker.fit_views(ensemble.groups, self._window(audited).latest())

    def reset_prequential(self) -> None:
        """For when the classes mean something else than they did. The trees go too, or they would outlast a refit."""
        self.prequential, self.blender = PrequentialWindow(), Blender()
        self.ensemble = structs.replace(self.ensemble, trees={})

    def trees_due(self, method: str, received: int, held: int, outdated: bool, late_labels: bool) -> bool:
        """Whether the next refit is to fit these trees again, given the counts of labels received and held."""
        member, weights = self.ensemble.trees[method], self.blender.served.weights if self.blender.served else {}
        if (received - member.received) / max(min(member.held, held), 1) >= GROWTH[method in weights]:
            return True
        # With a default label refits are spaced by its wait, and the trees that count most must keep up.
        return method in weights and (outdated or (late_labels and weights[method] == max(weights.values())))

    def fold(self, model: Model, labelled: Window, steps: int, audited: bool) -> Model:
        """Move the weights by so many steps, and fold the members into a model whose classes and bench are set."""
        ensemble, classes = self.ensemble, len(model.classes)
        away = {*model.benched, *ensemble.gone}
        serving = [member for group in self.groups if away.isdisjoint(group.space.views) for member in group.members]
        if has_rare_class(labelled.notes, ensemble.priors):
            serving = [member for member in serving if METHODS[member.method].calibrated] or serving
        self.stacker.fit_ensemble(serving, self._window(audited), steps, memory(len(labelled), classes))
        self.blender.fit([name for name, own in ensemble.trees.items() if away.isdisjoint(own.trees.views)], audited)
        blends = [blend for blend in (self.blender.served, self.blender.twin) if blend]
        # A gated record gets no trees, and so needs all the heads.
        groups = [group for group in self.groups if model.gates or not self._negligible(group)]
        offsets, merged = pad_classes(ensemble.offsets, classes), [name is None for name in model.classes]
        return structs.replace(
            model,
            log_priors=np.log(pad_classes(ensemble.priors, classes) + 1e-4) - offsets,
            bias=np.where(merged, np.float32(MERGED), offsets + self.stacker.biases(classes)),
            novelty=novelty(labelled.notes),
            maps=ensemble.maps,
            blocks=self.stacker.blocks(groups, classes),
            trees={name: ensemble.trees[name].trees for blend in blends for name in blend.weights},
            blends=blends,
            core=ensemble.core,
            overlap=self.stacker.overlap,
        )

    def shares(self) -> dict[str, float]:
        """Each method's share of the served weight."""
        return self.blender.shares(self.stacker.shares())

    def _negligible(self, group: MemberGroup) -> bool:
        """Whether members over several views have next to no weight, in the served model and in the twin."""
        stacks = (self.stacker.served, self.blender.served), (self.stacker.twin, self.blender.twin)
        return group.view is None and all(
            sum(stack.weights.get(member.name, 0) for member in group.members) * (blend.scale if blend else 1)
            < NEGLIGIBLE * sum(stack.weights.values())
            for stack, blend in stacks
        )

    def _window(self, audited: bool) -> PrequentialWindow:
        """Where only errors are labelled, audit labels alone may be used: the rest favour whatever was not served."""
        return self.prequential.audited() if audited else self.prequential
