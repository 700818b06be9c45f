"""Settings from flags, the environment and a YAML file, in that order of precedence.

No message here repeats a value: any of them may be a password.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from streamcot.errors import UserError
from streamcot.settings.root import Settings
from streamcot.settings.section import Section

PREFIX = "STREAMCOT_"

# What Kubernetes and Docker links inject for a service named `streamcot`, or `streamcot-something`.
_SERVICE_NAME = re.compile(r"_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)(_|$)")
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://")

Key = tuple[str, ...]
Override = tuple[str, Key, Any]  # where a value was given, its key, and the value


def load(path: Path | None = None, environment: Mapping[str, str] = os.environ, **flags: Any) -> Settings:
    """Flags are named as variables are, in lower case, like `output__explain`; None is a flag not given."""
    return _validated(path, [*_from_environment(environment), *_from_flags(flags)])


def with_keywords(path: Path | None, *layers: Mapping[str, Any]) -> Settings:
    """For Python callers: each layer, such as `{"learning": {"iterations": 5}}`, overrides those before it."""
    given = {key: value for layer in layers for key, value in _from_keywords(layer)}
    return _validated(path, [("settings", key, value) for key, value in given.items() if value is not None])


def _validated(path: Path | None, overrides: Iterable[Override]) -> Settings:
    values = {}
    if path:
        from streamcot.settings.document import read  # YAML is slow to import.

        values = _without_blanks(read(path), keys())
    origins: dict[Key, str] = {}
    for name, key, value in overrides:
        _put(values, key, value)
        origins[key] = name
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, origins, path) for problem in error.errors(include_input=False))
        raise UserError("\n".join(problems)) from None


def keys(section: type[BaseModel] = Settings, above: Key = ()) -> dict[Key, Any]:
    """Every key, sections included, with its pydantic field."""
    found: dict[Key, Any] = {}
    for name, field in section.model_fields.items():
        found[*above, name] = field
        is_plain = get_origin(field.annotation) in (dict, list, tuple, None)
        for kind in (field.annotation,) if is_plain else get_args(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                found |= keys(kind, (*above, name))
    return found


def _without_blanks(values: dict[str, Any], known: dict[Key, Any], above: Key = ()) -> dict[str, Any]:
    """A key with nothing after it, as when all that is under it is commented out, keeps its default."""
    return {
        name: _without_blanks(value, known, (*above, name)) if isinstance(value, dict) else value
        for name, value in values.items()
        if value is not None or (*above, name) not in known or known[*above, name].default is None
    }


def _from_environment(environment: Mapping[str, str]) -> Iterator[Override]:
    for name, value in sorted(environment.items()):
        if not name.upper().startswith(PREFIX) or not value:
            continue
        if _SERVICE_NAME.search(name) or (name.endswith("_PORT") and _SERVICE_ADDRESS.match(value)):
            continue
        key = tuple(name[len(PREFIX) :].lower().split("__"))
        from streamcot.settings.document import structured

        yield name, key, structured(value) if key in keys() and "password" not in key[-1] else value


def _from_flags(flags: Mapping[str, Any]) -> Iterator[Override]:
    for name, value in flags.items():
        if value is not None:
            key = tuple(name.split("__"))
            yield "--" + key[-1].replace("_", "-"), key, value


def _from_keywords(keywords: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
    """Each key of a section on its own, so that it overrides no other."""
    for name, value in keywords.items():
        if isinstance(value, Mapping) and name != "views":
            yield from (((name, key), inner) for key, inner in value.items())
        else:
            yield (name,), value


def _put(values: dict[str, Any], key: Key, value: Any) -> None:
    for name in key[:-1]:
        if not isinstance(values.get(name), dict):
            values[name] = {}
        values = values[name]
    values[key[-1]] = value


def _explain(problem: Any, origins: dict[Key, str], path: Path | None) -> str:
    key = tuple(map(str, problem["loc"]))
    given = [name for origin, name in origins.items() if origin[: len(key)] == key[: len(origin)]]
    origin = given[-1] if given and key else str(path or "settings")
    if problem["type"] != "extra_forbidden":
        message = _section_needed(problem) or problem["msg"].removeprefix("Value error, ")
        return ": ".join(filter(None, [origin, ".".join(key), message[:1].lower() + message[1:]]))
    meant = _closest(key)
    if origin.upper().startswith(PREFIX):
        unknown, hint = "there is no setting of that name", meant and PREFIX + "__".join(meant).upper()
    elif key[0] == "kafka" and len(key) > 2:  # In `{password: a,b}` and `{password:ab}`, the key is the secret.
        unknown, hint = f"{'.'.join(key[:2])} has a key that is no setting", meant and ".".join(meant)
    else:
        unknown, hint = f"there is no setting {'.'.join(key)}", meant and ".".join(meant)
    return f"{origin}: {unknown}; " + (f"did you mean {hint}?" if hint else "docs/settings.md lists them all")


def _section_needed(problem: Any) -> str | None:
    """Pydantic would name the section's class, which means nothing to a user."""
    if problem["type"] != "model_type":
        return None
    names = {section.__name__: ", ".join(section.model_fields) for section in Section.__subclasses__()}
    return f"this is a section, which takes the keys {names[problem['ctx']['class_name']]}"


def _closest(key: Key) -> Key | None:
    """The key with the likest name, in this section or another."""

    def likeness(other: Key) -> float:
        whole, last = (difflib.SequenceMatcher(None, "_".join(key[n:]).lower(), "_".join(other[n:])) for n in (0, -1))
        return max(whole.ratio(), last.ratio()) + 0.1 * min(whole.ratio(), last.ratio())

    best = max(keys(), key=likeness)
    return best if likeness(best) > 0.75 else None
