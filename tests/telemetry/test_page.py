"""The page, in Chromium."""

import re
import shlex
from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from streamcot.monitoring.status import ViewStatus
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.report import render
from streamcot.telemetry.server import serving
from tests.servers.parts import require
from tests.telemetry.readings import BLANK, alarm, changed, reading, recorded

MARKUP = "</script><img src=x>靴 $x `y` [a](b)"
QUIET = "--disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-quic"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
VIEWS = [f"{'v' * 198}{number:02}" for number in range(32)]
CLASSES = [f"{'c' * 196}{number:04}" for number in range(2000)]


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET.split()) as it:
        yield it


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a recorder's live page, or a report. `page.daemon.close()` stops the server."""
    errors = []
    with ExitStack() as stack:

        def open_page(shown, **options):
            page = stack.enter_context(browser.new_page(timezone_id="UTC", **options))
            page.on("pageerror", lambda error: errors.append(error))
            page.daemon = stack.enter_context(ExitStack())
            if isinstance(shown, str):
                (path := tmp_path / "report.html").write_text(shown, encoding="utf-8")
                page.goto(path.as_uri())
            else:
                page.clock.install()
                page.goto(f"http://127.0.0.1:{page.daemon.enter_context(serving(shown, '127.0.0.1', 0, 'listings'))}/")
            return page

        yield open_page
    assert not errors


def until(page, state):
    """Skip the wait for the next poll."""
    page.clock.fast_forward(2000)
    expect(page.locator("#state")).to_have_text(state)


def ticks(page):
    return page.locator("#panels > svg:last-child text").all_text_contents()


def calm(clock, live=True, view="image"):
    """Ten minutes, in which an alarm came and went."""
    recorder, changes = Recorder(live=live), {3000: [alarm(3000, view=view)], 4000: [alarm(4000, "cleared", view)]}
    for at in range(0, 6000, 100):
        clock.now += 10
        recorder.publish(reading(at, view, standing=changes[3000] * (3000 <= at < 4000)), changes.get(at, []))
    return recorder


def break_view(recorder, clock, view="image"):
    clock.now += 10
    now = reading(6000, view, standing=[alarm(6000, view=view)])
    now = changed(now, "monitoring", estimated_accuracy=0.61, estimated_interval=(0.55, 0.67))
    recorder.publish(now, [alarm(6000, view=view)])


def crowded(clock):
    recorder = Recorder(live=True)
    for step in range(150):
        clock.now += 20
        view, at = VIEWS[step % 32], 1000 * step
        views = {
            name: ViewStatus(1.0, 0.1 + i / 200, 3.0 if name == view else 0.2, False) for i, name in enumerate(VIEWS)
        }
        changes = [alarm(at + i, ("raised", "cleared")[i % 2], view) for i in range(4)]
        now = reading(at, view, CLASSES if step == 149 else CLASSES[:2], [alarm(at, view=view)] * (step == 149))
        recorder.publish(changed(now, "monitoring", views=views), changes)
    return recorder


def test_a_zoomed_page_follows_a_fault_and_a_stop_and_keeps_the_readers_choices(visit, clock):
    recorder = calm(clock)
    page = visit(recorder)
    expect(page.locator("#state")).to_have_text("Serving")
    whole, box = ticks(page), page.locator("#panels").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 350, box["y"] + 60)
    page.mouse.up()
    page.get_by_label("Labels-only twin").uncheck()
    zoomed, lines = ticks(page), page.locator("#panels path").count()
    assert zoomed != whole

    break_view(recorder, clock)
    until(page, "Serving, with 1 problem")
    assert (ticks(page), page.locator("#panels path").count()) == (zoomed, lines)
    expect(page.get_by_label("Labels-only twin")).to_be_focused()
    expect(page.get_by_label("Labels-only twin")).not_to_be_checked()

    page.daemon.close()
    until(page, "Stopped, or out of reach")
    expect(page.locator("#age")).to_contain_text("from 2023-11-14 22:23:30 UTC")
    expect(page.locator("#figures")).to_contain_text("61.0%")


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_says_what_broke_since_when_the_harm_and_what_to_do(visit, clock, screen):
    recorder = calm(clock)
    break_view(recorder, clock)
    page = visit(recorder, **screen)
    facts = [
        "It is benched.",
        "mean 20 → 68",
        "listings",
        'View "image" has moved',
        "since 2023-11-14 22:23:30",
        "was 88.0% before: down 27 points",
    ]
    for text in (*facts, "what its producer last released"):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    page.get_by_role("link", name="StreamcotViewMoved").click()
    expect(page.locator("#StreamcotViewMoved dl")).to_be_in_viewport()
    assert "`" not in page.inner_text("body")


def test_a_start_a_stall_and_an_outage(visit, clock):
    recorder = Recorder(live=True)
    page = visit(recorder)
    expect(page.locator("#state")).to_have_text("Starting")
    recorder.publish(reading())
    until(page, "Serving")
    clock.now += 400
    until(page, "Not serving: stalled")
    expect(page.locator(".problem")).to_contain_text(re.compile("22:13:20 · for 7 min.*restart it"))
    recorder.publish(reading(waiting="broker"))
    until(page, "Not serving: waiting for the broker")
    expect(page.locator(".problem")).to_contain_text(re.compile("for the broker.*22:20:00.*the credentials"))


def test_long_names_and_many_of_everything_fit_a_phone(visit, clock):
    page = visit(crowded(clock), **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    names = page.locator("#legend table:last-of-type label").all_text_contents()
    assert len(set(names)) == 32 and max(map(len, names)) < 40
    colours = page.locator("#legend table:last-of-type :checked").evaluate_all("all => all.map(box => box.style.color)")
    assert len(set(colours)) == len(colours) == 4
    page.get_by_label("Search classes").fill("1999")
    expect(page.locator("#classes tbody td:first-child")).to_have_text([CLASSES[1999]])
    page.locator("#past").get_by_role("button", name="Show all 300").click()
    expect(page.locator("#past tbody tr")).to_have_count(300)
    page.set_viewport_size({"width": 1024, "height": 800})
    expect(page.locator("#past th").last).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 1024


def test_the_keyboard_zooms_reads_a_point_and_sorts(visit, clock):
    page = visit(render(calm(clock, live=False), "events.jsonl"))
    whole = ticks(page)

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent") == text:
                return
        raise AssertionError(f"Tab does not reach {text}")

    tab_to("Point to read")
    for _ in range(25):
        page.keyboard.press("ArrowLeft")
    expect(page.locator("#legend")).to_contain_text(re.compile("record 3,400.*image benched2.5040%90%"))
    tab_to("View")
    page.keyboard.press("Enter")
    expect(page.locator("#views td:first-child")).to_have_text(["image", "title"])
    tab_to("Zoom in")
    page.keyboard.press("Enter")
    assert ticks(page) != whole and not any("." in tick for tick in ticks(page))


def test_a_partial_report_opens_offline_and_keeps_names_as_text(visit, clock):
    recorder = calm(clock, live=False, view=MARKUP)
    break_view(recorder, clock, MARKUP)
    page = visit(render(recorder, MARKUP, [("views", f'"{MARKUP}"')], partial=True), offline=True)
    expect(page.locator("#state")).to_contain_text("Partial")
    for place in ("h1", ".problem h2", "#summary dd", "#legend", "#past", "#views"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert not page.locator("img").count()


def test_an_empty_file_and_a_scorer_have_pages(visit):
    recorder = Recorder()
    recorder.publish(BLANK)
    page = visit(render(recorder, "empty"))
    assert "Not known" in (text := page.inner_text("body")) and not re.search("None|null|NaN|undefined", text)
    page = visit(recorded(replace(BLANK, role="scorer")), **PHONE)
    expect(page.locator("#age")).to_contain_text("the learner's page")
    expect(page.get_by_role("heading", name="Labels")).to_be_hidden()


@pytest.mark.parametrize("view", ["therm", "-it's $& <b>`x`"])
def test_an_alarm_names_its_entity_and_the_command_that_accepts_it(visit, clock, view):
    recorder, raised = calm(clock, live=False, view=view), replace(alarm(6000, view=view), entities=["m7"])
    recorder.publish(reading(6000, view, standing=[raised]), [raised])
    page = visit(render(recorder, "machines", []))
    expect(page.locator("#problems h2", has_text="has moved")).to_have_text(f'View "{view}" has moved for "m7"')
    expect(page.locator("#problems")).to_contain_text("The machines or other entities")
    expect(page.locator("#chart")).to_contain_text("an entity can raise an alarm below 1")
    words = shlex.split(page.locator("#problems code", has_text="accept").text_content())
    assert words[2:] == ([view, "--state", "DIR"] if view == "therm" else ["--state", "DIR", "--", view])
