"""The report and the demo, in a real browser."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import gradfit

SCRIPT_TAG = "<script>document.title='ran'</script>"
CHINESE_NAME = "面积（平方米）"  # noqa: RUF001

# Returns the plot labels that overlap each other or extend outside their plot.
FIND_OVERLAPS_SCRIPT = """
const overlaps = [];
for (const svg of document.querySelectorAll("figure > svg")) {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")]
    .map((t) => [t.textContent, t.getBoundingClientRect()]);
  texts.forEach(([text, a], k) => {
    if (a.left < frame.left || a.right > frame.right ||
        a.top < frame.top || a.bottom > frame.bottom)
      overlaps.push(text);
    for (const [other, b] of texts.slice(k + 1)) {
      if (a.left < b.right && b.left < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom)
        overlaps.push(text + " and " + other);
    }
  });
}
return overlaps;
"""


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    if driver is None:
        pytest.skip("Chromium's driver is not installed")
    options = webdriver.ChromeOptions()
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def pages_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    subprocess.run(
        [sys.executable, "-m", "gradfit", "demo"], cwd=directory, check=True, capture_output=True
    )
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 500))
    labels = [
        f"{SCRIPT_TAG} WIDE NAME OF A CLASS {k}" for k in np.digitize(a + b + noise, [-1, 0, 1])
    ]
    tables = {
        "names": {SCRIPT_TAG: a, CHINESE_NAME: b, "kind": labels},
        "dates": {
            "day": np.datetime64("2024-01-01") + (9 * a).astype("timedelta64[D]"),
            "y": a + noise,
        },
        "units": {"time": 1.76e15 + 1e3 * a, "y": -1e-9 * (a + noise)},
        "levels": {CHINESE_NAME * 5: labels, "W" * 40: 1e9 * b, SCRIPT_TAG: 1e7 * (a + noise)},
    }
    for name, table in tables.items():
        gradfit.fit(table, solver="gd", test_size=0.2, report=directory / f"{name}.html")
    return directory


@pytest.mark.parametrize("width", [360, 1400])
@pytest.mark.parametrize("name", ["gradfit-demo", "names", "dates", "units", "levels"])
def test_page_fits_viewport_without_overlapping_text(browser, pages_directory, name, width):
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get((pages_directory / f"{name}.html").as_uri())
    assert len(browser.find_elements(By.CSS_SELECTOR, "figure > svg")) >= 5
    assert browser.execute_script(FIND_OVERLAPS_SCRIPT) == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_html_in_names_is_escaped(browser, pages_directory):
    browser.get((pages_directory / "names.html").as_uri())
    assert browser.title != "ran"
    assert len(browser.find_elements(By.TAG_NAME, "script")) == 1
    boundary = browser.find_element(By.CLASS_NAME, "plot-boundary").text
    assert SCRIPT_TAG in boundary
    assert CHINESE_NAME in boundary


def test_slider_replays_steps(browser, pages_directory):
    browser.get((pages_directory / "gradfit-demo.html").as_uri())
    figure = browser.find_element(By.CLASS_NAME, "plot-path")
    slider, label, head = (
        figure.find_element(By.CSS_SELECTOR, selector) for selector in ("input", "output", ".head")
    )

    def get_points():
        return figure.find_element(By.TAG_NAME, "polyline").get_attribute("points").split()

    all_points = get_points()
    slider.send_keys(Keys.HOME, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    assert get_points() == all_points[:3]
    assert f"{head.get_attribute('cx')},{head.get_attribute('cy')}" == all_points[2]
    assert label.text.startswith("step 2,")
    figure.find_element(By.TAG_NAME, "button").click()
    WebDriverWait(browser, 60).until(lambda _: len(get_points()) > 4)
