"""From format 1 to format 2: the learner and the served model."""

import numpy as np

from streamcot.state.migrations.tree import Arrays, Json

OUTCOME = np.dtype(
    [
        ("position", "i8"),
        ("label", "i2"),
        ("served", "i2"),
        ("twin", "i2"),
        ("confidence", "f4"),
        ("audit", "?"),
        ("weight", "f4"),
    ]
)


def snapshot(tree: Json, arrays: Arrays) -> None:
    engine = tree["engine"]
    _rename(engine, look_at="check_at", digests="scored")
    engine["outcomes"] = [outcomes(engine.pop("verdicts"), arrays)]

    learner = engine["learner"]
    _rename(learner, swings="prior_shift", selection="propensity", evidence="prequential", rounds="refits")
    _rename(learner, panel="ensemble", rulings="stacker")
    _rename(learner["prior_shift"], swings="shifts")
    _rename(learner["prequential"], swings="shifts")
    learner["data_version"] = int(learner.pop("shaken") | engine.pop("in_round"))
    stacker = learner["stacker"]
    for weights in (stacker["served"], stacker["twin"], *stacker["own"].values()):
        _rename(weights, tilt="shift_coefficient")
        weights["weights"] = {name: own for name, own in weights["weights"].items() if not name.startswith("bayes/")}

    ensemble = learner["ensemble"]
    _rename(ensemble, seats="groups")
    learner["updated"] = [group] if (group := learner.pop("kernel")) else []
    for group in ensemble["groups"] + learner["updated"]:
        group["members"] = [member for member in group["members"] if member["learner"] != "bayes"]
        for member in group["members"]:
            _rename(member, learner="method")
    if kernel := ensemble.pop("kernel"):
        scalars = arrays.add(np.array([kernel["gamma"], kernel["span"], kernel["noise"]]))
        state = {"views": kernel["views"], "arrays": {"metric": kernel["metric"], "scalars": scalars}}
        ensemble["states"] = {"kernel": state}
    learner["stack"] = {name: learner.pop(name) for name in ("ensemble", "updated", "prequential", "stacker")}


def outcomes(verdicts: list[Json], arrays: Arrays) -> int:
    """Format 1 had an object for each."""
    return arrays.add(np.array([tuple(verdict[name] for name in OUTCOME.names or ()) for verdict in verdicts], OUTCOME))


def _rename(node: Json, **names: str) -> None:
    for old, new in names.items():
        node[new] = node.pop(old)
