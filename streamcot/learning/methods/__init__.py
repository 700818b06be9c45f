"""The methods of the ensemble. To add one, write a module that defines `METHOD`, and name it here."""

from importlib import import_module

from streamcot.learning.methods.protocol import Method

_MODULES = (  # in the order that they are fitted: each after those that it needs
    "logistic",
    "joint",
    "linear",
    "kernel_ridge",
    "cotraining",
    "risk_rewrite",
    "ngrams",
    "bayes_em",
    "co_em",
    "propagation",
    "temporal",
    "river",
    "boosting",
    "forest",
)

METHODS: dict[str, Method] = {m.name: m for m in (import_module(f"{__name__}.{name}").METHOD for name in _MODULES)}
