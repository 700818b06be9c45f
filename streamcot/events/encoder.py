"""Pretrained sentence models, which turn a text view into an array view."""

import hashlib
import json
from functools import cache
from pathlib import Path

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array

try:
    import huggingface_hub
    import onnxruntime
    import tokenizers
except ImportError:
    raise UserError("a view's `encoder` needs an extra; in streamcot's folder: pip install '.[encoder]'") from None

MAX_TOKENS = 256
_MAX_CHARACTERS = 20 * MAX_TOKENS  # So that a huge text is not tokenised only to be cut.
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"


class Encoder:
    def __init__(self, folder: Path, weights: str) -> None:
        tokenizer = tokenizers.Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # An idle daemon should use no CPU.
        self._session = onnxruntime.InferenceSession(str(folder / weights), options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
        self._first_token_only = pooling.get("pooling_mode_cls_token", False)
        with (folder / weights).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        # Two models of one width embed a text quite differently, so each is a shape of its own.
        self.shape = f"embedding {digest[:8]}" + "-cls" * self._first_token_only

    def __call__(self, texts: list[str]) -> Array:
        """(n, width) float32, each row of length 1. Texts go one by one, since padding would change their results."""
        embeddings = {text: self._embed(text) for text in set(texts)}
        return np.array([embeddings[text] for text in texts])

    def _embed(self, text: str) -> Array:
        whole = text[:_MAX_CHARACTERS].encode(errors="ignore").decode()  # The tokenizer refuses half an emoji.
        ids = np.array([self._tokenizer.encode(whole).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = np.atleast_2d(self._session.run(None, {name: given[name] for name in self._inputs})[0][0])
        pooled = tokens[0] if self._first_token_only else tokens.mean(axis=0)
        return (pooled / max(np.linalg.norm(pooled), 1e-12)).astype(np.float32)


@cache
def load(model: str) -> Encoder:
    """From a folder, or else from Hugging Face by way of its cache."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _download(model)
    weights = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise UserError(f'the encoder "{model}" needs {_TOKENIZER} and {" or ".join(_WEIGHTS)}; use an ONNX export')
    try:
        encoder = Encoder(folder, weights)
        encoder(["a first text"])
    except Exception as error:  # Neither library has a class of its own for all of its errors.
        raise UserError(f'the encoder "{model}" does not run as a sentence model: {error}') from None
    return encoder


def _download(model: str) -> Path:
    """The cached copy comes first: a restart must not need the network, nor swap the weights under a learned model."""
    files = [_TOKENIZER, _POOLING, *_WEIGHTS, *(f"{name}_data" for name in _WEIGHTS)]
    try:
        cached = huggingface_hub.try_to_load_from_cache(model, _TOKENIZER)
        if isinstance(cached, str) and any((Path(cached).parent / name).is_file() for name in _WEIGHTS):
            return Path(cached).parent
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=files))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f'the encoder "{model}" is not a folder, and Hugging Face did not give it: {cause}') from None
