"""Telling the user which settings differ from those that a saved model was learned under."""

import logging
from collections.abc import Mapping
from typing import Any

from streamcot.settings.root import Settings

log = logging.getLogger(__name__)

# A list of what may be saved, not of what may not, so that no new secret finds its way into a snapshot.
_SHAPING = {"id", "label", "views", "categories", "learning", "monitoring"}
_CONSEQUENCES = {
    "id": "labels for earlier records are joined only if their ids come out the same",
    "label": "the classes learned so far stay",
    "views": "a view that keeps its name and shape is taken to mean the same, and any other is learned anew",
    "categories": "the keys concerned are learned anew",
}


def shaping(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=_SHAPING, exclude_defaults=True)


def note_changes(saved: Mapping[str, Any], settings: Settings) -> None:
    now = shaping(settings)
    for name in sorted(_SHAPING):
        if saved.get(name) != now.get(name):
            before, after = (side.get(name, "the default") for side in (saved, now))
            consequence = _CONSEQUENCES.get(name, "the change applies from here on")
            log.warning("`%s` changed from %s to %s; the model is kept, and %s", name, before, after, consequence)
