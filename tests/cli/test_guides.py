"""The guides' commands, on less data."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from tests import streams

ROOT = Path(__file__).parents[2]


@pytest.fixture
def follow(cli, monkeypatch):
    """Run a guide's commands, and give what the `streamcot` ones printed."""

    def run(name, records):
        guide, printed = (ROOT / "docs" / f"{name}.md").read_text(), []
        script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).replace("\\\n", "")
        for line in re.sub(r"--records \d+", f"--records {records}", script).splitlines():
            program, *words = line.split()
            if program == "python":
                monkeypatch.setattr(sys, "argv", words)
                runpy.run_path(str(ROOT / words[0]), run_name="__main__")
            else:
                status, said = cli(" ".join(words))
                assert status == 0, said
                printed.append(said)
        assert f"```yaml\n{Path(name, 'settings.yaml').read_text()}```" in guide
        return printed

    return run


def test_listings(follow):
    trained, served, answered = follow("listings", 500)
    assert "from 500 labels learned" in trained and "alarms    0 raised" in served
    assert all(line["label"].startswith("category-") for line in streams.read(Path("listings/predictions.jsonl")))
    asked = len(streams.read(Path("listings/queries.jsonl")))
    assert asked >= 3 and f"labels    {asked}\n" in answered and f"from {500 + asked} labels learned" in answered


def test_fraud(follow, monkeypatch):
    monkeypatch.setattr("streamcot.labelling.defaults.FEWEST_DEFAULTS", 1)  # Most of the time goes to learning them.
    replayed, trained = follow("fraud", 3000)
    labels = [line["label"] for line in streams.read(Path("fraud/predictions.jsonl"))]
    assert None not in labels[300:] and labels[1000:].count("legitimate") > 1900
    assert re.search(r"ranking +0.\d+ average precision, 0.\d+ ROC AUC, on \d+ positives", replayed)
    assert all(re.search(r"classes +2, .* by default", said) for said in (replayed, trained))
