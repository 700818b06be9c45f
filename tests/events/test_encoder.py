"""A real sentence model, which Hugging Face's client fetches once."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save_file

from streamcot.errors import UserError
from streamcot.events import encoder
from tests.connectors.files.reading import read
from tests.events.decoded import contents, decode
from tests.servers.parts import unavailable

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["red shoes", "crimson sneakers", "quarterly tax return"]


@pytest.fixture(scope="module")
def folder():
    try:
        encoder.load(MODEL)
    except UserError as error:
        unavailable(str(error))
    return Path(try_to_load_from_cache(MODEL, "tokenizer.json")).parent


def embedded(events, fields="title", model=MODEL):
    batch = decode([{"id": 1} | event for event in events], views={"text": {"fields": fields, "encoder": model}})
    assert not batch.rejects
    ((key, view),) = batch.records.views.items()
    return key, view


def test_texts_that_mean_the_same_lie_close_with_no_word_in_common(folder):
    shoes, sneakers, tax = rows = embedded([{"title": text} for text in TEXTS])[1].values
    assert rows.shape == (3, 384) and np.linalg.norm(rows, axis=1) == pytest.approx(1)
    assert shoes @ sneakers > 0.5 > 0.2 > shoes @ tax


def test_a_text_is_embedded_alike_alone_among_others_and_from_several_fields(folder):
    alone = embedded([{"title": "red shoes"}])[1]
    events = [
        {"title": "a long text " * 9999},
        {"title": None},
        {"title": "cut \ud83d"},
        {"title": "red", "body": "shoes"},
    ]
    among = embedded(events, ["title", "body"])[1]
    assert among.present.tolist() == [True, False, True, True]
    assert np.array_equal(alone.values[0], among.values[-1])


def test_a_file_is_embedded_as_messages_are(folder, tmp_path):
    (tmp_path / "a.csv").write_text("id,label,title\n" + "".join(f"r,,{text}\n" for text in TEXTS))
    views = {"text": {"fields": "title", "encoder": MODEL}}
    messages = decode([{"id": "r", "title": text} for text in TEXTS], views=views)
    assert contents(read(tmp_path / "a.csv", views=views)) == contents([messages])


def test_a_folder_is_the_same_model_unless_it_pools_otherwise(folder, tmp_path):
    key, view = embedded([{"title": TEXTS[0]}])
    assert embedded([{"title": TEXTS[0]}], model=str(folder))[0] == key
    shutil.copy(folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").symlink_to(folder / "onnx/model.onnx")
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    other_key, other = embedded([{"title": TEXTS[0]}], model=str(tmp_path))
    assert other_key != key and not np.allclose(other.values, view.values, atol=0.01)


def test_a_model_that_cannot_be_used_is_named(folder, tmp_path):
    with pytest.raises(UserError, match="is not a folder, and Hugging Face did not give it"):
        encoder.load(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="use an ONNX export"):
        encoder.load(str(tmp_path))
    shutil.copy(folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="does not run as a sentence model"):
        encoder.load(str(tmp_path))


def saved(folder, path, *later, **files):
    """The model as sentence-transformers saves it, with more modules and files."""
    path.mkdir(exist_ok=True)
    shutil.copy(folder / "tokenizer.json", path)
    (path / "model.onnx").symlink_to(folder / "onnx/model.onnx")
    kinds = {"": "Transformer", "1_Pooling": "Pooling"} | {name: name.partition("_")[2] for name in later}
    files = {
        "modules": [{"path": at, "type": f"sentence_transformers.models.{of}"} for at, of in kinds.items()]
    } | files
    for name, content in files.items():
        file = path / (f"{name}/config.json" if name in kinds else f"{name}.json")
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content))
    return str(path)


@pytest.fixture(scope="module")
def tokens_of(folder):
    """The network's own output for a text alone, with no padding."""
    import onnxruntime
    import tokenizers

    session = onnxruntime.InferenceSession(str(folder / "onnx/model.onnx"))
    tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile()

    def run(text):
        ids = np.array([tokenizer.encode(text, padding=None).ids])
        return session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0][0]

    return run


def direction(vector):
    return pytest.approx(vector / np.linalg.norm(vector), abs=1e-5)


def test_a_plain_model_keeps_the_shape_that_stored_states_know_it_by(folder, tokens_of, tmp_path):
    model = encoder.load(saved(folder, tmp_path, "2_Normalize", **{"1_Pooling": {"pooling_mode": "mean"}}))
    assert model.shape == encoder.load(MODEL).shape == "embedding 759c3cd2"
    assert all(row == direction(tokens_of(text).mean(0)) for text, row in zip(TEXTS, model(TEXTS), strict=True))


@pytest.mark.parametrize(
    ("config", "pooled"),
    [
        ({"pooling_mode": "cls", "pooling_mode_mean_tokens": True}, lambda t: t[0]),
        (
            {"pooling_mode": ["lasttoken", "weightedmean", "max"]},
            lambda t: np.r_[t[-1], np.arange(1, 6) @ t / 15, t.max(0)],
        ),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda t: np.r_[t.max(0), t.sum(0) / 5**0.5],
        ),
    ],
)
def test_it_pools_as_the_model_says_under_either_key(folder, tokens_of, tmp_path, config, pooled):
    model = encoder.load(saved(folder, tmp_path, **{"1_Pooling": config}))
    assert model(TEXTS)[2] == direction(pooled(tokens_of(TEXTS[2])))
    assert model.shape != encoder.load(MODEL).shape


@pytest.mark.parametrize(("included", "first"), [(True, 0), (False, 3)])
def test_the_default_prompt_comes_first_and_may_be_left_out_of_the_pooling(
    folder, tokens_of, tmp_path, included, first
):
    prompts = {"prompts": {"query": "find: ", "topic": "topic: "}, "default_prompt_name": "topic"}
    files = {"1_Pooling": {"pooling_mode": "mean", "include_prompt": included}, "config_sentence_transformers": prompts}
    model = encoder.load(saved(folder, tmp_path, **files))
    assert model(TEXTS)[0] == direction(tokens_of("topic: red shoes")[first:].mean(0))


@pytest.mark.parametrize(
    "files", [{"sentence_bert_config": {"max_seq_length": 5}}, {"tokenizer_config": {"model_max_length": 5}}]
)
def test_a_text_is_cut_at_the_models_length(folder, tokens_of, tmp_path, files):
    model = encoder.load(saved(folder, tmp_path, **files))
    assert model(["red shoes for the summer"])[0] == direction(tokens_of("red shoes for").mean(0))


def test_dense_layers_follow_the_pooling(folder, tokens_of, tmp_path):
    weights = np.random.default_rng(0).normal(size=(8, 385)).astype(np.float32)
    path = saved(
        folder, tmp_path, "2_Dense", **{"2_Dense": {"activation_function": "torch.nn.modules.activation.Tanh"}}
    )
    with pytest.raises(UserError, match=r"has no 2_Dense/model\.safetensors"):
        encoder.load(path)
    layer = {"linear.weight": weights[:, :-1].copy(), "linear.bias": weights[:, -1].copy()}
    save_file(layer, tmp_path / "2_Dense/model.safetensors")
    expected = np.tanh(weights @ np.r_[tokens_of(TEXTS[0]).mean(0), 1])
    assert encoder.load(path)(TEXTS)[0] == direction(expected)


def test_what_would_be_run_wrongly_is_refused(folder, tmp_path):
    with pytest.raises(UserError, match="its module LSTM is not supported"):
        encoder.load(saved(folder, tmp_path / "a", "2_LSTM"))
    with pytest.raises(UserError, match="its pooling mode median is not supported"):
        encoder.load(saved(folder, tmp_path / "b", **{"1_Pooling": {"pooling_mode": "median"}}))


def test_a_static_model_averages_its_table_without_special_tokens(folder, tmp_path):
    table = np.random.default_rng(0).normal(size=(30522, 4)).astype(np.float32)
    path = saved(folder, tmp_path, modules=[{"path": ".", "type": "sentence_transformers.models.StaticEmbedding"}])
    save_file({"embeddings": table}, tmp_path / "model.safetensors")
    rows = encoder.load(path)(["red shoes", "\u200b"])
    assert rows[0] == direction(table[[2417, 6007]].sum(0)) and not rows[1].any()


def test_wordllama_knows_meanings_and_the_words_come_along():
    batch = decode([{"id": 1, "t": text} for text in TEXTS], views={"t": {"fields": "t", "encoder": "wordllama"}})
    (view,) = batch.records.views.values()
    shoes, sneakers, tax = view.values
    assert shoes @ sneakers > shoes @ tax + 0.2
    assert view.words.openings.tolist() == [text.encode() for text in TEXTS]
