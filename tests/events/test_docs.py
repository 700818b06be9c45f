import re
from pathlib import Path

import pytest
import yaml

from streamcot.settings.fields import Fields
from tests.events.decoded import decode, view_of

PAGE = (Path(__file__).parents[2] / "docs/events.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_events_are_read():
    batch = decode(examples("json")[0].encode().splitlines())
    assert (len(batch.records.views), len(batch.labels), batch.rejects) == (3, 1, [])
    assert view_of(re.search(r'\{"float32".*?\}', PAGE)[0])["2:v"] == pytest.approx([0.1, 0.7])


@pytest.mark.parametrize("example", examples("yaml"), ids=lambda text: text.partition(":")[0])
def test_the_settings_are_valid(example):
    assert Fields(**yaml.safe_load(example)).model_fields_set
