"""The settings that a snapshot holds: they apply where no others are given, and the log names any that changed."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from streamcot.errors import UserError
from streamcot.settings.root import Settings

log = logging.getLogger(__name__)

# Lists of what may be saved, not of what may not, so that no new secret finds its way into a snapshot.
_ROLES = ("id", "label", "time", "entity", "audit")
_MAPPING = (*_ROLES, "views", "categories", "no_label", "key_format", "ignore", "missing", "protobuf")
_SECTIONS = ("labels", "learning", "monitoring", "output")

_PER_RUN = {
    "labels": {"ask_per_day", "ask_share", "audit_share"},
    "learning": {"frozen"},
    "monitoring": {"self_repair"},
    "output": {"explain", "top", "probabilities"},
}
"""Switches that say what one run does, and not how to read or learn. Leaving one out turns it off."""

_CONSEQUENCES = {
    "id": "labels for earlier records are joined only if their ids come out the same",
    "label": "the classes learned so far stay",
    "views": "a view that keeps its name and shape is taken to mean the same, and any other is learned anew",
    "categories": "the keys concerned are learned anew",
}


def shaping(settings: Settings) -> dict[str, Any]:
    """What a snapshot holds of them."""
    saved = settings.model_dump(mode="json", include={*_MAPPING, *_SECTIONS}, exclude_defaults=True)
    saved |= {name: _lasting(name, saved) for name in ("labels", "output")}
    return {name: value for name, value in saved.items() if value != {}}


def proven(settings: Settings, saved: Mapping[str, Any], records: bool, labels: bool) -> dict[str, Any]:
    """What to save, given whether any records and labels were read. A mapping that read none is not saved."""
    untried = {name for name in _MAPPING if not (labels if name == "label" else records)}
    kept = {name: value for name, value in saved.items() if name in untried}
    return {name: value for name, value in shaping(settings).items() if name not in untried} | kept


def inheriting(settings: Settings, saved: Mapping[str, Any]) -> Settings:
    """Take from the saved settings each key of the mapping, and each section, that these do not give."""
    given = settings.model_dump(include={*_MAPPING, *_SECTIONS}, exclude_unset=True)
    taken = {name: saved[name] for name in _MAPPING if name in saved and name not in given}
    for name in _SECTIONS:
        if _lasting(name, saved) and not _lasting(name, given):
            taken[name] = _lasting(name, saved) | given.get(name, {})
    if not taken:
        return settings
    names = ", ".join(f"`{name}`" for name in taken)
    try:
        both = Settings.model_validate(given | taken)
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(f"the state's own {names} cannot be used with the settings given: {why}") from None
    log.info("the state's own settings apply for %s, as no others are given", names)
    return settings.model_copy(update={name: getattr(both, name) for name in taken})


def same_mapping(saved: Mapping[str, Any] | None, settings: Settings) -> bool:
    now = shaping(settings)
    return saved is not None and all(saved.get(name) == now.get(name) for name in _MAPPING)


def note_changes(saved: Mapping[str, Any], settings: Settings) -> None:
    now = shaping(settings)
    for name in sorted({*_MAPPING, *_SECTIONS}):
        if saved.get(name) != now.get(name):
            before, after = (side.get(name, "the default") for side in (saved, now))
            consequence = _CONSEQUENCES.get(name, "the change applies from here on")
            log.warning("`%s` changed from %s to %s; the model is kept, and %s", name, before, after, consequence)


def _lasting(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.get(section, {}).items() if key not in _PER_RUN[section]}
