"""Take docs/report.png from the report of the demo's run. It needs Chromium on PATH.

tracekit demo
python docs/screenshot.py [RUN]
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import tracekit
from tracekit.reporting.sample import is_packaged_sample

PICTURE = Path(__file__).with_name("report.png")
# The answer and one turn fit in a picture. The commands go, because they name the run's path on this machine.
LEFT_OUT = "#detectors, #counts, #partials, footer, #next, #next ~ *, .command, .hindsight, #events, #events ~ *"


def main(run: str) -> None:
    if not is_packaged_sample(tracekit.Run(run).traces()):
        sys.exit(f"{run} is not of the packaged sample, and the picture shows transcripts. Run `tracekit demo` first.")
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        tracekit.report(run=run, output=(path := Path(folder, "report.html")))
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1240, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_selector("#turn")
        page.add_style_tag(content=f"{LEFT_OUT} {{ display: none !important }}")
        page.screenshot(path=PICTURE, full_page=True)
    print(f"Wrote {PICTURE.name} ({PICTURE.stat().st_size // 1000} kB).")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "run")
