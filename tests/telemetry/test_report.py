"""The page, as Chromium draws it."""

import os
import re
import subprocess
from html import unescape

from msgspec.structs import replace

from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.report import render
from streamcot.telemetry.server import serving
from tests.servers.parts import require
from tests.telemetry.readings import BLANK, alarm, reading, recorded

MARKUP = "</script><b>靴 $x %{y}"
QUIET = "--no-first-run --disable-background-networking --disable-component-update --disable-sync --disable-quic"


def drawn(url, directory):
    """The document once its scripts have run, without the scripts."""
    command = [require("chromium", "apt-get install chromium"), "--headless", "--disable-gpu", *QUIET.split()]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={directory / 'profile'}", "--virtual-time-budget=3000", "--dump-dom", url]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
    return re.sub("<script.*?</script>", "", page, flags=re.DOTALL)


def texts(page, opening):
    return [
        unescape(text) for text in re.findall(f"<{opening}[^>]*>([^<]*)<", re.sub('data-unformatted="[^"]*"', "", page))
    ]


def story(view):
    """An alarm that cleared, and one that stands."""
    recorder = Recorder()
    changes = {300: alarm(300, view=view), 500: alarm(500, "cleared", view), 800: alarm(800, view=view)}
    for at in range(0, 1001, 100):
        now = reading(at, view, standing=[changes[800]] * (at >= 800))
        recorder.observe(lambda now=now: now, at, [changes[at]] if at in changes else [])
    return recorder


def test_a_saved_report_draws_offline_and_keeps_names_as_text(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render(story(MARKUP), MARKUP), encoding="utf-8")
    page = drawn(path.as_uri(), tmp_path)
    assert {"served, on labels", "labels-only twin", "served, estimated"} <= set(texts(page, 'text class="legendtext"'))
    assert texts(page, 'text class="legend2text"') == ["title", MARKUP]
    assert page.count('class="js-line"') >= 8
    assert {"1", "2"} <= {text.strip() for text in texts(page, 'text class="annotation-text"')}
    assert texts(page, "h1") == [MARKUP]
    cells = texts(page, "td")
    assert (cells[2], cells[4], cells[10]) == (MARKUP, "500", "stands")
    assert not re.search('(src|href)="http', page)


def test_the_daemons_port_draws_the_same_story(tmp_path):
    with serving(story("image"), "127.0.0.1", 0) as port:
        page = drawn(f"http://127.0.0.1:{port}/", tmp_path)
    assert texts(page, 'text class="legend2text"') == ["title", "image"]
    assert "Serving" in page and "image moved." in page


def test_an_empty_stream_has_a_page():
    assert "<h2>Alarms</h2><p>None.</p>" in render(recorded(BLANK), "empty", live=True)


def test_a_lone_class_is_named_as_text():
    assert "Every label so far is &lt;b&gt;," in render(recorded(reading(classes=["<b>"])), "fraud", live=True)
    assert "Every label" not in render(recorded(reading()), "listings", live=True)


def test_a_scorer_points_to_its_learner():
    assert "has model 17; the learner's page" in render(recorded(replace(reading(), role="scorer")), "", live=True)
