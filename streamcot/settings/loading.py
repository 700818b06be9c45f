"""Settings from flags, the environment and a YAML file, in that order of precedence.

No message here repeats a value, or a line of the file: any of them may be a password.
"""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from streamcot.errors import UserError
from streamcot.settings.root import Settings

PREFIX = "STREAMCOT_"

# What Kubernetes and Docker links inject for a service named `streamcot`, or `streamcot-something`.
_SERVICE_NAME = re.compile(r"_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)(_|$)")
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://")

Key = tuple[str, ...]


def load(path: Path | None = None, environment: Mapping[str, str] = os.environ, **flags: Any) -> Settings:
    """Flags are named as variables are, in lower case, like `output__explain`; None is a flag not given."""
    values = _from_file(path) if path else {}
    origins: dict[Key, str] = {}
    for name, key, value in [*_from_environment(environment), *_from_flags(flags)]:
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
        for kind in _alternatives(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                found |= keys(kind, (*above, name))
    return found


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return (annotation,) if get_origin(annotation) in (dict, list, tuple, None) else get_args(annotation)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise UserError(f'{self.name}:{key.start_mark.line + 1}: "{key.value}" is set twice; keep one')
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_unless_lossy(self, node: yaml.ScalarNode) -> Any:
        """YAML's guesses make 83 of a password 0123, and True of a view `on`. Such words stay text."""
        text = node.value
        if re.fullmatch(r"0|-?[1-9]\d{0,17}", text):
            return int(text)
        if re.fullmatch(r"-?\d+\.\d+", text) and str(float(text)) == text:
            return float(text)
        return {"true": True, "false": False}.get(text.lower(), text)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_unless_lossy)


def _from_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _Loader)
    except OSError as error:
        raise UserError(f"cannot read the settings in {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        raise UserError(f"{where}: not valid YAML: {_cause(error, path)}") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(values, dict | None):
        raise UserError(f"{path} should hold settings as `key: value` lines, with a space after each colon")
    return _without_blanks(values or {}, keys())


def _cause(error: yaml.MarkedYAMLError, path: Path) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "it has a tab; use spaces"
    if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
        return "it has no-break spaces, as text copied from a page does; use plain ones"
    if "another document" in problem:
        return "it holds more than one document; remove the `---`"
    return "check the indentation, and put quotes around values that hold any of : # * & ! % @ { [ \\"


def _without_blanks(values: dict[str, Any], known: dict[Key, Any], above: Key = ()) -> dict[str, Any]:
    """A key with nothing after it, as when all that is under it is commented out, keeps its default."""
    return {
        name: _without_blanks(value, known, (*above, name)) if isinstance(value, dict) else value
        for name, value in values.items()
        if value is not None or (*above, name) not in known or known[*above, name].default is None
    }


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, Key, Any]]:
    known = keys()
    for name, value in sorted(environment.items()):
        if not name.upper().startswith(PREFIX) or not value:
            continue
        if _SERVICE_NAME.search(name) or (name.endswith("_PORT") and _SERVICE_ADDRESS.match(value)):
            continue
        key = tuple(name[len(PREFIX) :].lower().split("__"))
        yield name, key, _structured(value) if key in known and "password" not in key[-1] else value


def _structured(text: str) -> Any:
    """A list or mapping is written as in YAML or JSON. What only looks like one, as `[::1]:9092` does, is text."""
    try:
        return yaml.load(text, _Loader) if text.startswith(("[", "{")) else text
    except yaml.YAMLError:
        return text


def _from_flags(flags: Mapping[str, Any]) -> Iterator[tuple[str, Key, Any]]:
    for name, value in flags.items():
        if value is not None:
            key = tuple(name.split("__"))
            yield "--" + key[-1].replace("_", "-"), key, value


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
        message = problem["msg"].removeprefix("Value error, ")
        return ": ".join(filter(None, [origin, ".".join(key), message[:1].lower() + message[1:]]))
    meant = _closest(key)
    if origin.upper().startswith(PREFIX):
        unknown, hint = "there is no setting of that name", meant and PREFIX + "__".join(meant).upper()
    elif key[0] == "kafka" and len(key) > 2:  # In `{password: a,b}` and `{password:ab}`, the key is the secret.
        unknown, hint = f"{'.'.join(key[:2])} has a key that is no setting", meant and ".".join(meant)
    else:
        unknown, hint = f"there is no setting {'.'.join(key)}", meant and ".".join(meant)
    return f"{origin}: {unknown}; " + (f"did you mean {hint}?" if hint else "docs/settings.md lists them all")


def _closest(key: Key) -> Key | None:
    """The key with the likest name, in this section or another."""

    def likeness(other: Key) -> float:
        whole, last = (difflib.SequenceMatcher(None, "_".join(key[n:]).lower(), "_".join(other[n:])) for n in (0, -1))
        return max(whole.ratio(), last.ratio()) + 0.1 * min(whole.ratio(), last.ratio())

    best = max(keys(), key=likeness)
    return best if likeness(best) > 0.75 else None
