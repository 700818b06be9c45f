"""Settings as YAML. No message here repeats a line of it, since any may hold a password."""

import re
from pathlib import Path
from typing import Any

import yaml

from streamcot.errors import UserError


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


def read(path: Path) -> dict[str, Any]:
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
    return values or {}


def structured(text: str) -> Any:
    """A list or mapping is written as in YAML or JSON. What only looks like one, as `[::1]:9092` does, is text."""
    try:
        return yaml.load(text, _Loader) if text.startswith(("[", "{")) else text
    except yaml.YAMLError:
        return text


def _cause(error: yaml.MarkedYAMLError, path: Path) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "it has a tab; use spaces"
    if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
        return "it has no-break spaces, as text copied from a page does; use plain ones"
    if "another document" in problem:
        return "it holds more than one document; remove the `---`"
    return "check the indentation, and put quotes around values that hold any of : # * & ! % @ { [ \\"
