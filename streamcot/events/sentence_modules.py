"""What a sentence-transformers folder says is to be done around its network: prompt, length, pooling and layers."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamcot.events.batch import Array

USUAL_TOKENS = 256  # for a model that states no length
MOST_TOKENS = 512  # Attention's cost grows with the square.

# Each takes the (tokens, width) of one text, and the first token to count.
POOLINGS: dict[str, Callable[[Array, int], Array]] = {
    "cls": lambda tokens, first: tokens[first],
    "max": lambda tokens, first: tokens[first:].max(0),
    "mean": lambda tokens, first: tokens[first:].mean(0),
    "mean_sqrt_len_tokens": lambda tokens, first: tokens[first:].sum(0) / math.sqrt(len(tokens) - first),
    "weightedmean": lambda tokens, first: np.average(tokens[first:], 0, np.arange(first, len(tokens)) + 1),
    "lasttoken": lambda tokens, first: tokens[-1],
}
_OLDER_KEYS = "cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": np.asarray,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
}


@dataclass
class Modules:
    network: Path  # the folder of the first module
    static: bool = False  # that is a table with a row for each token
    prompt: str = ""
    include_prompt: bool = True  # in the pooling
    lower_case: bool = False
    max_tokens: int = USUAL_TOKENS
    poolings: list[str] = field(default_factory=list)  # side by side; none if the model does not say
    layers: list[Callable[[Array], Array]] = field(default_factory=list)  # on (n, width)
    layer_files: list[Path] = field(default_factory=list)


def listed_modules(folder: Path) -> list[tuple[str, Path]]:
    """Each one's kind, and its place in the folder."""
    listed = [(entry["type"].rpartition(".")[2], Path(entry["path"])) for entry in _config(folder / "modules.json")]
    return listed or [("Transformer", Path()), ("Pooling", Path("1_Pooling"))]


def read_modules(folder: Path) -> Modules:
    """Raises ValueError for a module that would be run wrongly."""
    modules = Modules(folder)
    for kind, path in listed_modules(folder):
        if kind in ("Transformer", "StaticEmbedding"):
            modules.network, modules.static = folder / path, kind == "StaticEmbedding"
        elif kind == "Pooling":
            config = _config(folder / path / "config.json")
            modules.poolings, modules.include_prompt = _poolings(config), config.get("include_prompt", True)
        elif kind == "Dense":
            modules.layer_files.append(folder / path / "model.safetensors")
            modules.layers.append(_dense(modules.layer_files[-1], _config(folder / path / "config.json")))
        elif kind == "Normalize":
            modules.layers.append(unit)
        elif kind != "Dropout":
            raise ValueError(f"its module {kind} is not supported")

    config = _config(folder / "config_sentence_transformers.json")
    modules.prompt = (config.get("prompts") or {}).get(config.get("default_prompt_name")) or ""
    config = _config(modules.network / "sentence_bert_config.json")
    modules.lower_case, length = config.get("do_lower_case", False), config.get("max_seq_length")
    if not length and (folder / "modules.json").is_file():  # Newer versions keep the length with the tokenizer.
        length = _config(modules.network / "tokenizer_config.json").get("model_max_length", MOST_TOKENS)
        if (positions := _config(modules.network / "config.json").get("max_position_embeddings", -1)) > 0:
            length = min(length, positions)
    modules.max_tokens = int(min(length or USUAL_TOKENS, MOST_TOKENS))
    return modules


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _config(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _poolings(config: dict[str, Any]) -> list[str]:
    older = [mode for mode, key in zip(POOLINGS, _OLDER_KEYS, strict=True) if config.get(f"pooling_mode_{key}")]
    modes = config.get("pooling_mode", older)
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := {*modes} - POOLINGS.keys():
        raise ValueError(f"its pooling mode {min(unknown)} is not supported")
    return modes


def _dense(file: Path, config: dict[str, Any]) -> Callable[[Array], Array]:
    from safetensors.numpy import load_file

    name, activation = file.parent.name, config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS or config.get("module_input_name", "sentence_embedding") != "sentence_embedding":
        raise ValueError(f"its layer {name} is not supported: it must apply {' or '.join(_ACTIVATIONS)} to a sentence")
    if not file.is_file():
        raise ValueError(f"it has no {name}/{file.name}; save it again with sentence-transformers")
    weights = load_file(file)

    def times(vectors: Array, matrix: str) -> Array:
        return (vectors[:, None] @ weights[matrix].T)[:, 0]  # one by one, so that no batch changes the rounding

    def layer(vectors: Array) -> Array:
        result = _ACTIVATIONS[activation](times(vectors, "linear.weight") + weights.get("linear.bias", 0))
        if not config.get("use_residual"):
            return result
        return result + (times(vectors, "residual.weight") if "residual.weight" in weights else vectors)

    return layer
