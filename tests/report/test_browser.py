"""The report as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# A report may run no script, so a page around it takes the measurements.
MEASURE = """
window.onload = () => {
  document.querySelector("pre").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
    ({contentDocument: page, contentWindow: view}) => ({
      headline: page.querySelector("h1").textContent,
      drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width > 250),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      height: page.documentElement.scrollHeight,
      styled: view.getComputedStyle(page.querySelector(".plots")).display == "grid",
      requests: view.performance.getEntriesByType("resource").length,
      scripts: page.scripts.length,
    })));
};
"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_reports_render_offline_on_wide_and_narrow_screens(page, tmp_path):
    views = [(case, width) for case in ("awkward", "many", "inspect") for width in (1200, 400)]
    frames = "".join(
        f'<iframe src="{page(case).as_uri()}" width="{width}"></iframe>' for case, width in views
    )
    harness = tmp_path / "harness.html"
    harness.write_text(f"<pre></pre><script>{MEASURE}</script>{frames}")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        CHROMIUM,
        *FLAGS.split(),
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        harness.as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    measured = re.search("<pre>(.+?)</pre>", done.stdout)
    assert measured, done.stderr
    for (case, width), seen in zip(views, json.loads(html.unescape(measured[1])), strict=True):
        assert seen["headline"] and seen["styled"], case
        assert len(seen["drawn"]) >= 6 and all(seen["drawn"]), case
        assert (seen["overflow"], seen["requests"], seen["scripts"]) == (0, 0, 0), (case, width)
        assert width < 1200 or seen["height"] < 6000, case
