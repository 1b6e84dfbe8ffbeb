"""The page in a real browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import tracekit
from made_up import write_run
from report_runs import MARKUP, import_untimed, odd_turns, plain_turns, spoken, tone
from tracekit.reporting import page as page_module

QUIET_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    # speech  ######......######     The word counter fires 200 ms into the pause, at 0.8 s.
    heard = spoken("heard", "one two three four", 400, audio=tone(folder / "tone.wav"))
    run = write_run(folder / "run", [*plain_turns(130), *odd_turns(), heard, replace(heard, id="mute", audio=None)])
    tracekit.label(run=run)
    tracekit.score("word-count", run=run, threshold=0.05)
    return tracekit.report(run=run).attrs["summary"]


@pytest.fixture
def visit(browser):
    """Opens a report. Any script error, blocked resource or request beyond the file fails the test."""
    faults, pages = [], []

    def open_page(summary, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda r: None if r.url.startswith(("file:", "data:")) else faults.append(r.url))
        page.goto(Path(summary["path"]).as_uri())
        expect(page.locator("#turn")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def test_arrow_keys_step_through_policies_and_all_outcomes_follow(report, visit):
    page = visit(report)
    expect(page.locator("h1")).to_have_text(report["verdict"])
    expect(page.locator("#budgets tbody th")).to_have_text(["word-count", "timer", "punctuation"])
    (scored,) = (policy for policy in report["policies"] if policy["title"] == "As scored")
    expect(page.locator("#comparison .asked td").nth(1)).to_have_text(str(scored["right"]))
    expect(page.locator(".choices label:has(:checked) b")).to_have_text("As scored")
    page.locator(".choices label").first.click()
    for index, policy in enumerate(report["policies"]):
        assert page.locator(".policy:visible code").text_content() == policy["command"]
        for name in ("right", "early", "missed", "interrupted"):
            page.locator(f"[value={name}]").dispatch_event("click")
            assert page.inner_text("#found") == f"{policy[name]} of {report['turns']} turns"
            assert page.inner_text(f"#policy-{index} [data-count={name}]") == str(policy[name])
        assert page.locator(".chosen").count() == (policy["mode"] == "gated")
        page.locator("[value=all]").dispatch_event("click")
        has_one_threshold = "--threshold" in policy["command"] and policy["threshold"] < 1
        assert page.locator(".threshold").count() == has_one_threshold
        assert ("cuts off" in page.inner_text(".fire")) == ("before the end" in page.inner_text("#story"))
        page.keyboard.press("ArrowRight")


def test_keyboard_reaches_turns_beyond_the_first_rows_and_seeks(report, visit):
    page = visit(report)
    page.focus("#list")
    for _ in range(14):
        page.keyboard.press("PageDown")
    expect(page.locator("#list > div")).to_have_count(report["turns"])
    expect(page.locator("#list > div").last).to_have_attribute("aria-selected", "true")
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Home")
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#clock")).to_have_text("0.40 s")
    expect(page.locator("#caption mark")).to_have_text("um")


def test_picked_turn_stays_open_under_another_policy(report, visit):
    page = visit(report)
    page.locator("#list > div").nth(5).click()
    turn_id, story = page.inner_text("#turn-id"), page.inner_text("#story")
    page.locator(".choices label").first.click()
    assert page.inner_text("#turn-id") == turn_id and page.inner_text("#story") != story


@pytest.mark.parametrize("turn_id", ["heard", "mute"])
def test_play_stops_at_the_cut_off_and_then_plays_the_rest(report, visit, turn_id):
    page = visit(report)
    page.fill("#search", turn_id)
    expect(page.locator("#story")).to_have_text("The detector fired at 0.80 s, 0.80 s before the end of speech.")
    assert page.locator(".wave").count() == (turn_id == "heard")
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play the rest", timeout=20_000)
    expect(page.locator("#caption")).to_have_text("one um")
    cursor, fire = (page.locator(part).bounding_box()["x"] for part in ("#cursor", ".fire"))
    assert cursor == pytest.approx(fire, abs=1)
    assert (page.locator("#audio").evaluate("audio => audio.currentTime") >= 0.8) == (turn_id == "heard")
    page.click("#play")
    expect(page.locator("#caption")).to_have_text("one two three four", timeout=20_000)
    assert page.locator("#cursor").bounding_box()["x"] > fire


def test_markup_stays_text_and_search_finds_any_script(report, visit):
    page = visit(report)
    page.fill("#search", "</SCRIPT>")
    assert page.text_content("#turn-id") == MARKUP
    assert page.locator("#texts dd").all_text_contents() == [MARKUP, f"say {MARKUP} now", MARKUP]
    assert page.locator("img").count() == 0 and page.evaluate("window.injected") is None
    for query, turn_id, direction in (("طاولة", "arabic", "rtl"), ("上海", "chinese", "ltr")):
        page.fill("#search", query)
        expect(page.locator("#turn-id")).to_have_text(turn_id)
        expect(page.locator("#texts dd")).to_have_css("direction", direction)
    page.fill("#search", "wordless")
    expect(page.locator("#story")).to_contain_text("The timeout ended the turn at 2.00 s")
    page.fill("#search", "nobody said this")
    expect(page.locator("#turn")).to_be_hidden()
    page.fill("#search", "")
    page.check("#audible")
    expect(page.locator("#list bdi")).to_have_text(["heard"])


def test_narrow_dark_page_fits_and_its_plots_follow(report, visit):
    page = visit(report, viewport={"width": 340, "height": 700}, color_scheme="dark")
    for query in ("", "long", "script"):
        page.fill("#search", query)
        assert page.evaluate("document.documentElement.scrollWidth") == 340
    expect(page.locator("body")).to_have_css("color", "rgb(231, 234, 240)")
    expect(page.locator("figure text", has_text="Cut-offs against")).to_have_css("fill", "rgb(231, 234, 240)")


def test_compressed_page_of_a_log_without_times_or_audio(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(page_module, "PLAIN_DATA_BYTES", 0)
    run = import_untimed(tmp_path / "run", [spoken("short", "好的", step=""), *plain_turns(5)])
    tracekit.score("word-count", run=run)
    page = visit(tracekit.report(run=run).attrs["summary"])
    assert "turn-00001" not in (run / "report.html").read_text("utf-8")
    expect(page.locator("[value=interrupted]")).to_have_count(0)
    expect(page.locator("#comparison")).to_contain_text("word-count")
    page.fill("#search", "好的")
    expect(page.locator("#story")).to_have_text("The detector never fired.")
    expect(page.locator("#caption")).to_have_text("好的")
