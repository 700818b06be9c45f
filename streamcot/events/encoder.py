"""Pretrained sentence models, which give a text view an embedding beside its words."""

import hashlib
import logging
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np

from streamcot.errors import UserError
from streamcot.events.batch import Array
from streamcot.events.sentence_modules import MOST_TOKENS, POOLINGS, Modules, listed_modules, read_modules, unit

log = logging.getLogger(__name__)

PADDING = 4  # A text is padded to a multiple of this, so that its embedding does not depend on the texts beside it.
BATCH_TOKENS = 1024
WORDLLAMA = "wordllama"
_WORDLLAMA_TOKENIZER = "tokenizers/l2_supercat_tokenizer_config.json"
_WORDLLAMA_TABLE = "weights/l2_supercat_256.safetensors"
_NETWORKS = ["onnx/model.onnx", "model.onnx"]
_TABLE = "model.safetensors"
_DESCRIPTIONS = "modules.json", "config.json"  # Every model has one of them.
_TOKENIZER = "tokenizer.json"
_PROBES = ["a first text", "two other words"]


class Encoder:
    shape: str  # Two models of one width embed a text quite differently, so each is a shape of its own.

    def __init__(self, tokenizer: Path, modules: Modules) -> None:
        import tokenizers

        self._modules = modules
        parts = tokenizers.Tokenizer.from_file(tokenizer)
        parts.padding, parts.truncation = None, tokenizers.Truncation(modules.max_tokens)
        self._tokenizer = parts.compile()

    def __call__(self, texts: list[str]) -> Array:
        """(n, width) float32, each row of length 1."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        vectors = self._pooled([self._ids(self._modules.prompt + text) for text in rows])
        for layer in self._modules.layers:
            vectors = layer(vectors)
        return unit(vectors).astype(np.float32)[[rows[text] for text in texts]]

    def _ids(self, text: str) -> list[int]:
        # A huge text is not tokenised only to be cut, and the tokenizer refuses half an emoji.
        text = text[: 20 * self._modules.max_tokens].encode(errors="ignore").decode()
        text = text.lower() if self._modules.lower_case else text
        return self._tokenizer.encode(text, add_special_tokens=not self._modules.static).ids

    def _pooled(self, texts: list[list[int]]) -> Array:
        raise NotImplementedError


class StaticEncoder(Encoder):
    """The mean of a table's rows, one for each token."""

    def __init__(self, tokenizer: Path, weights: Path, modules: Modules) -> None:
        from safetensors.numpy import load_file

        super().__init__(tokenizer, modules)
        stored = load_file(weights)
        table = stored["embedding.weight" if "embedding.weight" in stored else "embeddings"].astype(np.float32)
        table = table[stored.get("mapping", slice(None))]
        self._table = table * stored["weights"][:, None].astype(np.float32) if "weights" in stored else table
        self.shape = f"embedding {_hash(modules.prompt, weights, *modules.layer_files)}"

    def _pooled(self, texts: list[list[int]]) -> Array:
        from scipy.sparse import csr_array

        lengths, ids = np.array(list(map(len, texts))), np.fromiter(chain.from_iterable(texts), np.int32)
        shares = (1 / lengths.clip(1)).astype(np.float32).repeat(lengths)
        return csr_array((shares, ids, np.r_[0, lengths.cumsum()]), (len(texts), len(self._table))) @ self._table


class OnnxEncoder(Encoder):
    """A transformer, run on batches of texts of about one length."""

    def __init__(self, tokenizer: Path, weights: Path, modules: Modules) -> None:
        import onnxruntime

        super().__init__(tokenizer, modules)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # An idle daemon should use no CPU.
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        inputs, outputs = self._session.get_inputs(), [node.name for node in self._session.get_outputs()]
        self._inputs = [node.name for node in inputs]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs and not modules.poolings else outputs[0]
        self._padding = PADDING if "attention_mask" in self._inputs else 1
        self._first = 0 if modules.include_prompt else self._prompt_tokens()

        # Some exports take one text at a time, and quantised ones scale a whole batch by its largest number.
        probes, self._batch_tokens = list(map(self._ids, _PROBES)), 0
        if inputs[0].shape[0] != 1:
            alone, self._batch_tokens = self._pooled(probes), BATCH_TOKENS
            self._batch_tokens *= np.array_equal(alone, self._pooled(probes))
        self.shape = f"embedding {_hash('', weights)}{self._variant(probes[0], outputs[0])}"

    def _prompt_tokens(self) -> int:
        """Those before a text's own: the prompt's, less the one that closes every text."""
        ids = self._ids(self._modules.prompt)
        return len(ids) - (ids[-1:] == self._ids(_PROBES[0])[-1:]) if self._modules.prompt else 0

    def _variant(self, probe: list[int], output: str) -> str:
        """What tells apart the shapes of one network. Stored models depend on it."""
        tokens, own, modules = np.atleast_2d(self._run([probe], output)[0]), self(_PROBES[:1])[0], self._modules
        for variant, plain in ("", tokens.mean(0)), ("-cls", tokens[0]):
            if not modules.prompt and plain.shape == own.shape and np.allclose(unit(plain), own, atol=1e-4):
                return variant
        return "-" + _hash(repr((modules.prompt, self._first, modules.poolings, self._output)), *modules.layer_files)

    def _pooled(self, texts: list[list[int]]) -> Array:
        by_length = defaultdict(list)
        vectors: dict[int, Array] = {}
        for row, ids in enumerate(texts):
            by_length[self._padded(ids)].append(row)
        for length, rows in by_length.items():
            size = max(self._batch_tokens // length, 1)
            for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
                vectors.update(zip(batch, map(self._pool, self._run([texts[row] for row in batch])), strict=True))
        return np.array([vectors[row] for row in range(len(texts))])

    def _padded(self, ids: list[int]) -> int:
        return max(min(len(ids) + -len(ids) % self._padding, self._modules.max_tokens), 1)

    def _run(self, texts: list[list[int]], output: str | None = None) -> list[Array]:
        """Each text's (tokens, width), or its (width,) from a network that does its own pooling."""
        lengths = np.array(list(map(len, texts)))
        mask = np.arange(self._padded(texts[0])) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = list(chain.from_iterable(texts))
        given = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        (result,) = self._session.run([output or self._output], {name: given[name] for name in self._inputs})
        return [own if own.ndim == 1 else own[: max(length, 1)] for own, length in zip(result, lengths, strict=True)]

    def _pool(self, tokens: Array) -> Array:
        if tokens.ndim == 1:
            return tokens
        first = min(self._first, len(tokens) - 1)
        return np.concatenate([POOLINGS[mode](tokens, first) for mode in self._modules.poolings or ["mean"]])


@cache
def load(model: str) -> Encoder:
    """From a folder, from the `wordllama` package, or else from Hugging Face by way of its cache."""
    folder = Path(model).expanduser()
    try:
        if model == WORDLLAMA and not folder.is_dir():
            encoder = _wordllama()
        else:
            encoder = _open(model, folder if folder.is_dir() else _download(model))
        encoder(_PROBES)
    except UserError:
        raise
    except ImportError:
        extra = WORDLLAMA if model == WORDLLAMA else "encoder"
        raise UserError(f"a view's `encoder` needs an extra; in streamcot's folder: pip install '.[{extra}]'") from None
    except Exception as error:  # None of the libraries has a class of its own for all of its errors.
        raise UserError(f'the encoder "{model}" does not run as a sentence model: {error}') from None
    return encoder


def _open(model: str, folder: Path) -> Encoder:
    modules = read_modules(folder)
    tokenizer, names = modules.network / _TOKENIZER, [_TABLE] if modules.static else _NETWORKS
    weights = next((modules.network / name for name in names if (modules.network / name).is_file()), None)
    if not weights or not tokenizer.is_file():
        raise UserError(f'the encoder "{model}" needs {_TOKENIZER} and {" or ".join(names)}; use an ONNX export')
    return (StaticEncoder if modules.static else OnnxEncoder)(tokenizer, weights, modules)


def _wordllama() -> Encoder:
    """Its files are read in place, so none of its code runs and nothing is downloaded."""
    if not (package := find_spec(WORDLLAMA)) or not package.origin:
        raise ImportError(WORDLLAMA)
    folder = Path(package.origin).parent
    modules = Modules(folder, static=True, lower_case=True, max_tokens=MOST_TOKENS)
    return StaticEncoder(folder / _WORDLLAMA_TOKENIZER, folder / _WORDLLAMA_TABLE, modules)


def _download(model: str) -> Path:
    """The cached copy comes first: a restart must not need the network, nor swap the weights under a learned model."""
    import huggingface_hub as hub

    folder = None
    try:
        found = (hub.try_to_load_from_cache(model, name) for name in (*_DESCRIPTIONS, _TOKENIZER))
        folder = next((Path(file).parent for file in found if isinstance(file, str)), None)
        if not (folder and any((folder / name).is_file() for name in _DESCRIPTIONS) and _has_weights(folder)):
            revision = folder.name if folder else None
            folder = Path(hub.snapshot_download(model, revision=revision, allow_patterns="*.json"))
            names = [name for names in _weights(folder) for name in names]
            hub.snapshot_download(model, revision=folder.name, allow_patterns=names + [f"{n}_data" for n in names])
    except Exception as error:
        why = str(error).partition("\n")[0]
        if not (folder and _has_weights(folder)):
            raise UserError(f'the encoder "{model}" is not a folder, and Hugging Face did not give it: {why}') from None
        log.warning('the encoder "%s" is cached without its settings, and runs without them: %s', model, why)
    return folder


def _weights(folder: Path) -> list[list[str]]:
    """For each module that has weights, the files that they may be in."""
    listed = listed_modules(folder)
    files = {"Transformer": _NETWORKS, "StaticEmbedding": [_TABLE], "Dense": [_TABLE]}
    return [[(path / name).as_posix() for name in files[kind]] for kind, path in listed if kind in files]


def _has_weights(folder: Path) -> bool:
    return all(any((folder / name).is_file() for name in names) for names in _weights(folder))


def _hash(text: str, *files: Path) -> str:
    digest = hashlib.sha256(text.encode())
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:8]
