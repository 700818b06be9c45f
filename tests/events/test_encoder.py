"""A real sentence model, which Hugging Face's client fetches once."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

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
