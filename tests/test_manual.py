"""The manual's first hour, on a real broker, and its links."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

from tests.servers.daemon import Daemon
from tests.servers.parts import wait_for
from tests.servers.prometheus import promtool
from tests.stored import ROOT

ROWS = 1500


def write_people():
    rng, lines = np.random.default_rng(0), ["person,occupation,education,hours,age,marital,country,income"]
    for n, rich in enumerate(rng.integers(2, size=ROWS)):
        hours, age = (rng.normal(40, 5, 2) + 10 * rich).round()
        occupation, education, marital, country = rng.choice(["red", "green", "blue"], 4)
        income = ["low", "high"][rich] if n < 100 else ""  # Few enough to need no trees, which are slow.
        lines.append(f"{n},{occupation},{education},{hours},{age},{marital},{country},{income}")
    Path("people.csv").write_text("\n".join(lines) + "\n")


def test_the_first_hour_ends_in_an_alarm(broker, tmp_path, monkeypatch):
    topic = broker.topic()
    page = (ROOT / "docs/start.md").read_text(encoding="utf-8").replace("localhost:9092", broker.address)
    page = page.replace('"people"', f'"{topic}"').replace("--topic people", f"--topic {topic}")
    (settings, scraping), [sender], scripts = (
        re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) for language in ("yaml", "python", "sh")
    )
    replay, train, send, check, run, send_broken = (line.split() for line in "".join(scripts).splitlines())
    monkeypatch.chdir(tmp_path)
    write_people()
    for name, text in {"settings.yaml": settings, "prometheus.yml": scraping, "send.py": sender}.items():
        Path(name).write_text(text)
    Path("config").symlink_to(ROOT / "config")

    def streamcot(words):
        done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    def python(words):
        monkeypatch.setattr(sys, "argv", words[1:])
        runpy.run_path(words[1])

    promtool("check", "config", "prometheus.yml")
    assert "hidden labels" in streamcot(replay)
    assert "from 100 labels learned" in streamcot(train)
    python(send)
    assert "Ready to run" in streamcot(check)
    flags = {flag.removeprefix("--"): value for flag, value in zip(run[3::2], run[4::2], strict=True)}
    with Daemon(tmp_path / "daemon", **yaml.safe_load(settings), **flags) as daemon:
        assert broker.read(f"{topic}.predictions", ROWS)[0]["label"] in ("low", "high")
        assert not daemon.metric("streamcot_alarms_raised_total")
        python(send_broken)
        wait_for(lambda: daemon.metric("streamcot_alarms_raised_total", kind="input", view="home"), "the alarm")


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
