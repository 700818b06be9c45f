"""From format 1 to format 2: the monitor's baselines and alarms, and what repair had under way."""

import numpy as np

from streamcot.state.migrations.learning import outcomes
from streamcot.state.migrations.tree import Arrays, Json


def snapshot(tree: Json, arrays: Arrays) -> None:
    monitor = tree["engine"]["monitor"]
    monitor["alarms"], monitor["outcomes"] = monitor.pop("board"), outcomes(monitor.pop("verdicts"), arrays)
    monitor["accuracy"]["counted"] = monitor["accuracy"]["labels"]
    mix, old = monitor["mix"], monitor["views"]
    mix["refit"], mix["baseline"] = mix.pop("round"), _baseline(mix.pop("envelope"))
    for pair in old["agreement"]["pairs"]:
        pair["checks"] = pair.pop("looks")
    if old["discord"]["bounds"] is not None:
        old["agreement"]["baseline"] = _baseline(old["discord"]) | {"checks": 288}  # It needs no time to learn.
    monitor["fault_at"], monitor["unsettled_at"] = old["troubled_at"], monitor.pop("stirred_at")
    monitor["views"] = {"by_name": {}, "agreement": old["agreement"]}
    monitor["views"]["serving"] = [name for name, view in old["by_name"].items() if not view["bench"]]
    repair = tree["engine"]["repair"] = {"recoveries": {}, "outdated": {}, "forgetting": monitor.pop("forgetting")}
    repair["merged"] = monitor["classes"].count(None)
    repair["missing"] = [name for name, view in old["by_name"].items() if view["presence"]["envelope"]["episode"]]

    named = [alarm["view"] for alarm in monitor["alarms"]["standing"] if alarm["kind"] == "input"]
    for name, view in old["by_name"].items():
        key, moved, bench = view["drift"]["key"], view["drift"]["envelope"]["episode"] is not None, view["bench"]
        view["presence"]["baseline"] = _baseline(view["presence"].pop("envelope"))
        monitor["views"]["by_name"][name] = {
            "inputs": _inputs(view["drift"], arrays) | {"known": len(monitor["classes"])},
            "presence": view["presence"],
            "former": {"key": key} if view["reshaped"] else None,
            "seen_at": view["seen_at"],
            "joint_shift": moved and name not in named,
            "weight": 0.0 if bench else 1.0,
        }
        if bench:
            progress = {field: bench[field] for field in ("onset", "due")} | {
                "remaps": bench["lessons"],
                "settled": True,
            }
            state = {"name": name, "classes": len(monitor["classes"]), "moved": moved, "benched": True}
            repair["recoveries"][key] = state | progress
        start, stop = view["outdated"]
        repair["outdated"][key] = {"start": start, "stop": stop, "late": view["stragglers"]}


def _baseline(envelope: Json) -> Json:
    kept = {name: envelope[name] for name in ("patience", "learns", "born", "score", "calm_at", "run", "episode")}
    return kept | {"learned": envelope["bounds"], "checks": envelope["looks"]}


def _inputs(drift: Json, arrays: Arrays) -> Json:
    """Format 1 had the same figures on other scales. Those of spread and correlation convert only roughly."""
    served = arrays.add(np.full(len(arrays[drift["latest"]["keys"]]), -1, np.int16))
    inputs = {"key": drift["key"], "latest": drift["latest"], "served": served}
    ruler, envelope = drift["ruler"], drift["envelope"]
    if ruler is None or envelope["bounds"] is None:
        return inputs
    bounds, directions = arrays[envelope["bounds"]], arrays[ruler["directions"]]
    width, rank = directions.shape
    level, spread, gaps, repeats = bounds[:, :-1].reshape(2, 4, width).swapaxes(0, 1)
    level = 2 * np.arcsinh(level / 2)
    size = np.array([spread[0] / 1.5 / np.cosh(level / 2).max(0), np.hypot(spread[1] / 1.5, np.abs(level).max(0))])
    variance, share = max(np.pi / 2 * float((size.mean(0) ** 2).sum()), 1e-6), float(bounds[:, -1].mean()) / 2
    noise = max((1 - share) * variance / max(width - rank, 1), 0.05)
    gain = np.sqrt(1 - noise / max(share * variance / rank, noise))
    distance = np.array([[0.0], [np.log(2.5 + np.mean(np.ptp(level, axis=0) ** 2) / 4 / noise)]])
    learned = np.hstack([level, size, gaps / 2, repeats / 2, distance]).astype(np.float32)
    statistics = {
        "terms": ruler["terms"],
        "centre": ruler["centre"],
        "scale": arrays.add(0.5 / arrays[ruler["gain"]]),
        "directions": arrays.add((directions * gain).astype(np.float32)),
        "mean": arrays.add(learned[:, :width].mean(0)),
        "noise": noise,
    }
    baseline = _baseline(envelope) | {"learned": arrays.add(learned)}
    return inputs | {"statistics": statistics, "baseline": baseline, "worst": envelope["score"]}
