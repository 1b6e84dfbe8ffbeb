"""The page in real browsers: everything in Chromium, and one visit in Firefox."""

import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import tracekit
from firefox import firefox_tab
from made_up import turn, write_run
from report_runs import MARKUP, import_untimed, odd_turns, plain_turns, spoken, tone
from tracekit.reporting import page as page_module

QUIET_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
COMBINED = "punctuation+word-count"

# Presses Play while no frame is drawn, as in a background tab, and records what would reach the loudspeaker.
AUDIBLE_SECONDS = """(async () => {
  const recording = (speaker = new OfflineAudioContext(1, 3 * 48000, 48000));
  recording.resume = window.requestAnimationFrame = () => {};
  await togglePlay();
  const samples = (await recording.startRendering()).getChannelData(0);
  return [samples.findIndex((x) => Math.abs(x) > 0.3) / 48000, samples.findLastIndex((x) => x !== 0) / 48000];
})()"""

# The lowest WCAG contrast of any visible text outside the plots, and that text.
LOWEST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const [colour, opacity] of layers) {
      Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    }
    const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const nodes = [...document.querySelectorAll("body *:not(svg *, .unseen)")].filter((node) => node.checkVisibility());
  return nodes.filter(hasText).map((node) => {
    const styles = [];
    for (let each = node; each; each = each.parentElement) styles.unshift(getComputedStyle(each));
    const behind = styles.map((style) => [style.backgroundColor, 1]);
    const opacity = styles.reduce((product, style) => product * style.opacity, 1);
    const [a, b] = [luminance(behind), luminance([...behind, [styles.at(-1).color, opacity]])];
    return [Math.max(a / b, b / a), node.textContent];
  }).sort(([a], [b]) => a - b)[0];
}"""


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
    heard = spoken("heard", "one two three four", 400, audio=tone(folder / "tone.wav", from_s=0.3))
    dotted = spoken("dotted", "Well, I don't want a well-known one.")
    nearly = turn("nearly", {300: "call me"}, "call me back", [(0, 400), (900, 1200)])  # Right, but cut off.
    traces = [nearly, *plain_turns(130), *odd_turns(), heard, replace(heard, id="mute", audio=None), dotted]
    run = write_run(folder / "run", traces)
    tracekit.label(run=run)
    score = tracekit.score(
        ["word-count", COMBINED], run=run, threshold=0.05, split="all", current="timer,timeout_ms=800"
    )
    return tracekit.report(run=run).attrs["summary"] | {"score": score.attrs["summary"]}


def address_of(summary, **view):
    return Path(summary["path"]).as_uri() + (f"#{urlencode(view)}" if view else "")


def view_in(address):
    return dict(parse_qsl(urlsplit(address).fragment))


@pytest.fixture
def visit(browser):
    """Opens a report at a view. Any script error, blocked resource or request beyond the file fails the test."""
    faults, pages = [], []

    def open_page(summary, options=None, **view):
        pages.append(page := browser.new_page(**options or {}))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda r: None if r.url.startswith(("file:", "data:")) else faults.append(r.url))
        page.goto(address_of(summary, **view))
        expect(page.locator("#turn")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def go(page, **view):
    """Change the address by hand, as a reader may."""
    page.evaluate(
        """(hash) => location.hash === hash || new Promise((done) => {
          addEventListener("hashchange", done, { once: true });
          location.hash = hash;
        })""",
        f"#{urlencode(view)}",
    )


def choose(page, name, value):
    page.locator(f"label:has([name={name}][value='{value}']):visible").click()


def texts(page, selector):
    return page.locator(f"{selector} >> visible=true").all_inner_texts()


@pytest.mark.parametrize("size", [(1280, 720), (390, 844)], ids=["laptop", "phone"])
def test_first_screen_has_the_answer_the_present_set_up_and_the_next_command(report, visit, size):
    page = visit(report, {"viewport": dict(zip(("width", "height"), size, strict=True))})
    for part in ("h1", "#measured", ".contenders", "#next p"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#next code")).to_be_in_viewport()  # It has the test's long path.
    assert page.inner_text("h1") == report["headline"] and "your 800 ms timer" in report["headline"]
    assert page.text_content("#next code") == report["next_command"]
    current = report["score"]["current"]
    assert texts(page, ".figures b")[2:] == ["800 ms", f"{current['cutoff_rate']:.1%}"]
    expect(page.locator("#synthetic")).to_have_count(0)


def test_every_detector_and_policy_can_be_chosen_and_counts_as_score_does(report, visit):
    page = visit(report)
    assert list(report["detectors"]) == ["word-count", COMBINED, "your set-up", "timer", "punctuation"]
    read = """() => {
      const all = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
      const by = (nodes, key) => Object.fromEntries(nodes.map((node) => [key(node), Number(node.textContent)]));
      return {
        command: all(".policy code").map((node) => node.textContent),
        tally: { early: 0, ...by(all("[data-count]"), (node) => node.dataset.count) },
        filters: by(all("[name=filter] + span"), (node) => node.previousElementSibling.value),
        bar: Object.fromEntries(all(".bar i").map((node) => [node.className, Number(node.style.flexGrow)])),
        rings: document.querySelectorAll(".chosen").length,
      };
    }"""
    for name, policies in report["detectors"].items():
        choose(page, "detector", name)
        assert texts(page, ".choices b") == list({policy["title"]: None for policy in policies})
        page.locator(".choices label:visible").first.click()
        for policy in policies:
            shown, cut_off = page.evaluate(read), policy["interrupted"]
            assert shown["command"] == [policy["command"]] and shown["rings"] == (policy["mode"] == "gated")
            turns = policy["right"] + policy["early"] + policy["missed"]
            assert shown["filters"] == shown["tally"] | {"all": turns}
            assert {"cut-off": cut_off, "early": policy["early"], "missed": policy["missed"]}.items() < shown[
                "tally"
            ].items()
            assert shown["bar"].get("failed", 0) == cut_off and sum(shown["bar"].values()) == turns
            if name != "your set-up" and policy["title"] in ("As scored", "Ungated"):
                result, mode = report["score"]["detectors"][name], policy["mode"]
                assert shown["tally"]["right"] == result[mode]["right"] - result["right_but_interrupted"][mode]
                assert cut_off == result[mode]["interrupted"]
            page.keyboard.press("ArrowRight")


def test_cut_off_looks_like_a_failure_even_on_the_right_partial(report, visit):
    page = visit(report, detector="word-count", policy="As scored", filter="cut-off")
    assert report["score"]["detectors"]["word-count"]["right_but_interrupted"]["gated"] > 0
    badges = page.locator("#list .badge")
    assert set(badges.evaluate_all("all => all.map((node) => getComputedStyle(node).color)")) == {"rgb(197, 52, 31)"}
    lost_s = [float(text.removeprefix("cut off, lost ").removesuffix(" s")) for text in badges.all_inner_texts()]
    assert lost_s == sorted(lost_s, reverse=True) and len(set(lost_s)) > 3
    assert texts(page, "#legend > span")[:2] == ["speech", "speech lost"] and "threshold" in page.inner_text("#legend")
    choose(page, "filter", "right")
    assert all(text.startswith("right, waited") for text in badges.all_inner_texts())


def test_combined_detector_shows_each_members_answer_and_the_wait(report, visit):
    scores = Path(report["path"]).parent / "scores"
    members = pd.read_parquet(scores / "members.parquet").query("id == 'heard'")
    page = visit(report, detector=COMBINED, policy="Hindsight 0%", turn="heard")
    assert texts(page, "#silences thead th") == ["Silence", "punctuation", "word-count", "combined", "wait"]
    pause, end = (row.split("\t") for row in texts(page, "#silences tbody tr"))
    said = members[members.time_ms < 1000].groupby("member").probability.last()  # The pause is from 0.6 to 1 s.
    assert pause[:3] == ["0.40 s pause", f"{said['punctuation']:.3f}", f"{said['word-count']:.3f}"]
    (row,) = (row for row in report["detectors"][COMBINED] if row["title"] == "Hindsight 0%")
    policy = tracekit.Policy(*(row[name] for name in ("threshold", "delay_ms", "timeout_ms")), row.get("waits", ()))
    combined = pd.read_parquet(scores / "probabilities.parquet").query("id == 'heard' and time_ms < 1000")
    probability = combined[combined.detector == COMBINED].probability.iloc[-1]
    wait_s = min(policy.detector_wait_ms(probability), policy.timeout_ms) / 1000
    assert float(pause[3]) == pytest.approx(probability, abs=0.001)
    assert float(pause[4].removesuffix(" s")) == pytest.approx(wait_s, abs=0.006)
    assert end[0] == "end of speech" and f"{end[-1]} after the end of speech" in page.inner_text("#story")

    choose(page, "detector", "your set-up")
    assert texts(page, "#silences tbody tr") == ["0.40 s pause\t0.80 s", "end of speech\t0.80 s"]


def test_address_keeps_the_view_through_reload_and_back(report, visit):
    page = visit(report)
    first_title = page.title()
    choose(page, "detector", "timer")
    choose(page, "policy", "5% budget")
    choose(page, "filter", "missed")
    page.select_option("#speaker", "speaker-3")
    page.locator("#search").press_sequentially("plea")
    page.locator("#list > div").nth(2).click()
    page.click("nav >> text=Counts")
    turn_id, listed = page.inner_text("#turn-id"), texts(page, "#list bdi")
    assert all(int(name.removeprefix("turn-")) % 20 == 3 for name in listed) and listed[2] == turn_id
    view = {"detector": "timer", "policy": "5% budget", "filter": "missed", "speaker": "speaker-3", "search": "plea"}
    assert view_in(page.url) == view | {"turn": turn_id}

    page.reload()
    expect(page).to_have_title(f"{turn_id} · timer on run · tracekit")
    assert texts(page, "#list bdi") == listed and texts(page, ".choices :checked + b") == ["5% budget"]
    page.go_back()
    expect(page.locator("#turn-id")).to_have_text(listed[0])
    page.go_back()  # All the letters were one step.
    expect(page.locator("#search")).to_have_value("")
    for _ in range(4):
        page.go_back()
    expect(page).to_have_title(first_title)
    expect(page.locator("#speaker")).to_have_value("")
    page.go_forward()
    expect(page.locator("[name=detector]:checked")).to_have_value("timer")


def test_address_of_another_report_says_what_is_missing(report, visit):
    page = visit(report, detector="gone", turn=f"{MARKUP}!", filter="__proto__", speaker="nobody")
    expect(page.locator("#stale")).to_contain_text(
        "detector “gone”, filter “__proto__”, speaker “nobody”, turn “</script>"
    )
    expect(page.locator("#found")).to_have_text(f"{report['turns']} of {report['turns']} turns")
    choose(page, "detector", "timer")
    assert view_in(page.url) == {"detector": "timer"} and page.locator("#stale").is_hidden()


def test_keyboard_reaches_turns_beyond_the_first_rows_and_seeks(report, visit):
    page = visit(report)
    page.focus("#list")
    for _ in range(14):
        page.keyboard.press("PageDown")
    expect(page.locator("#list > div")).to_have_count(report["turns"])
    expect(page.locator("#list > div").last).to_have_attribute("aria-selected", "true")
    page.reload()
    expect(page.locator("#list > div").last).to_have_attribute("aria-selected", "true")
    page.focus("#list")
    for key in ("Tab", "Tab", "Tab", "Home", *["ArrowRight"] * 4):
        page.keyboard.press(key)
    expect(page.locator("#clock")).to_have_text("0.40 s")
    expect(page.locator("#caption mark")).to_have_text("um")


def test_chosen_turn_stays_open_under_another_policy_and_detector(report, visit):
    page = visit(report, detector="word-count", filter="cut-off")
    page.locator("#list > div").nth(5).click()
    turn_id, story = page.inner_text("#turn-id"), page.inner_text("#story")
    for name, value in (("policy", "Hindsight 0%"), ("detector", "timer")):
        choose(page, name, value)
        assert page.inner_text("#turn-id") == turn_id and page.inner_text("#story") != story


@pytest.mark.parametrize("turn_id", ["heard", "mute"])
def test_play_stops_at_the_cut_off_and_then_plays_the_rest(report, visit, turn_id):
    page = visit(report, detector="word-count", turn=turn_id)
    story = "The detector fired at 0.80 s and cut the speaker off. 0.60 s of speech were still to come."
    expect(page.locator("#story")).to_have_text(story)
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play the rest", timeout=20_000)
    expect(page.locator("#caption")).to_have_text("one um")
    assert page.locator(".wave").count() == page.locator("#silent").is_hidden() == (turn_id == "heard")
    cursor, fire = (page.locator(part).bounding_box()["x"] for part in ("#cursor", ".fire"))
    assert cursor == pytest.approx(fire, abs=1)
    page.click("#play")
    expect(page.locator("#caption")).to_have_text("one two three four", timeout=20_000)
    assert page.locator("#cursor").bounding_box()["x"] > fire


def test_sound_stops_at_the_cut_off_even_if_no_frame_is_drawn(report, visit):
    page = visit(report, detector="word-count", turn="heard")
    assert page.evaluate(AUDIBLE_SECONDS) == pytest.approx([0.3, 0.8], abs=0.015)


def test_markup_stays_text_in_the_page_its_address_and_its_title(report, visit):
    page = visit(report, detector="word-count")
    page.select_option("#speaker", MARKUP)
    page.click("#list > div")
    assert view_in(page.url) == {"detector": "word-count", "speaker": MARKUP, "turn": MARKUP} and "<" not in page.url
    page.reload()
    expect(page).to_have_title(f"{MARKUP} · word-count on run · tracekit")
    assert page.text_content("#turn-id") == MARKUP
    assert page.locator("#texts dd").all_text_contents() == [MARKUP, f"say {MARKUP} now", MARKUP]
    assert page.locator("img").count() == 0 and page.evaluate("window.injected") is None


def test_search_ignores_case_and_punctuation_in_any_script(report, visit):
    page = visit(report, detector="word-count")
    queries = {"well i dont": "dotted", "WELL KNOWN one!": "dotted", "I don’t": "dotted", "</SCRIPT>": MARKUP}
    for query, turn_id in (queries | {"去，上海": "chinese", "طاولة": "arabic"}).items():
        page.fill("#search", query)
        assert page.locator("#list bdi").all_text_contents() == [turn_id]
    expect(page.locator("#texts dd")).to_have_css("direction", "rtl")
    page.fill("#search", "wordless")
    expect(page.locator("#story")).to_contain_text("The timeout ended the turn at 2.00 s")
    page.fill("#search", "nobody said this")
    expect(page.locator("#turn")).to_be_hidden()
    page.fill("#search", "")
    page.check("#audible")
    expect(page.locator("#list bdi")).to_have_text(["heard"])


def test_narrow_page_fits_and_all_text_can_be_read_in_light_and_dark(report, visit):
    page = visit(report, {"viewport": {"width": 340, "height": 700}})
    for turn_id in ("long", MARKUP, "heard"):
        go(page, detector="word-count", turn=turn_id)
        assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert texts(page, "#events .partial.failed [lang]")[-1] == "one two three four"
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        contrast, text = page.evaluate(LOWEST_CONTRAST)
        assert contrast >= 4.5, text
    expect(page.locator("figure text", has_text="Cut-offs against")).to_have_css("fill", "rgb(231, 234, 240)")


def test_compressed_page_of_a_log_without_times_or_audio(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(page_module, "PLAIN_DATA_BYTES", 0)
    run = import_untimed(tmp_path / "run", [spoken("short", "好的", step=""), *plain_turns(5)])
    tracekit.score("word-count", run=run)
    page = visit(tracekit.report(run=run).attrs["summary"], turn="short")
    assert "turn-00001" not in (run / "report.html").read_text("utf-8")
    expect(page.locator("[value=cut-off], #speaker:visible, #silences:visible")).to_have_count(0)
    expect(page.locator("#comparison")).to_contain_text("word-count")
    expect(page.locator("#story")).to_have_text("The detector never fired.")
    expect(page.locator("#caption")).to_have_text("好的")


def test_firefox_chooses_searches_goes_back_and_plays(report, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    with firefox_tab(program, tmp_path) as tab:
        tab.command("browsingContext.navigate", url=address_of(report, detector=COMBINED, turn=MARKUP), wait="complete")
        tab.wait_for("document.title", f"{MARKUP} · {COMBINED} on run · tracekit")
        tab.click("label:has([value=word-count])")
        tab.click("label:has([value=cut-off])")
        cut_off = report["score"]["detectors"]["word-count"]["gated"]["interrupted"]
        tab.wait_for("$('found').textContent", f"{cut_off} of {report['turns']} turns")
        tab.click("#search")
        tab.type("heard!")
        tab.command("browsingContext.reload", wait="complete")
        tab.wait_for("document.title", "heard · word-count on run · tracekit")
        tab.click("#play")
        tab.wait_for("$('play').textContent", "Play the rest")
        assert tab.evaluate("$('silent').hidden")
        tab.command("browsingContext.traverseHistory", delta=-3)
        tab.wait_for("[document.title.includes('+'), $('search').value]", [True, ""])
        tab.command("browsingContext.traverseHistory", delta=3)
        tab.wait_for("$('turn-id').textContent", "heard")
        onset_s, stop_s = tab.evaluate(AUDIBLE_SECONDS)  # Firefox starts an MP3 one frame of 36 ms later.
        assert onset_s == pytest.approx(0.3, abs=0.04) and stop_s == pytest.approx(0.8, abs=0.001)
        assert not tab.errors
