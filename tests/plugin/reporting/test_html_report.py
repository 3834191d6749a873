"""The HTML report, in a browser without network access."""

import base64
import os
import shutil

import pytest

import striate
from tests.support.reporting import DIVNORM_MODEL, RELU_MODEL, SPECIAL_NAME


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.getuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    return tmp_path_factory.mktemp("report") / "report.html"


@pytest.fixture
def page(browser, report_path, request):
    """The browser, showing a report that the first test generates."""
    if not report_path.exists():
        for fixture_name in ("stored_results", "special_result", "imported_scores"):
            request.getfixturevalue(fixture_name)
        striate.report(DIVNORM_MODEL, RELU_MODEL, request.getfixturevalue("special_model"), output=report_path)
    browser.get(report_path.as_uri())
    return browser


def sort_by_score(page):
    page.find_element("css selector", "#scores th:nth-child(4)").click()
    return [float(cell.text.split()[0]) for cell in page.find_elements("css selector", "#scores td:nth-child(4)")]


def test_model_name_is_escaped(page):
    assert SPECIAL_NAME in page.find_element("tag name", "body").text
    assert page.title != "run"


def test_page_has_scores_differences_and_missing_commands(page, populated_cache):
    _, results = populated_cache
    text = page.find_element("tag name", "body").text
    for phrase in (
        "Paired differences",
        "2026-11-03",
        f"{results[0].score:.3f}",
        f"striate score {RELU_MODEL} MNIST-100",
    ):
        assert phrase in text


def test_page_is_self_contained(page):
    image_widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(image_widths) >= 3
    assert all(image_widths)
    assert not page.execute_script("return performance.getEntriesByType('resource').length")
    assert not page.get_log("browser")


def test_clicking_a_heading_toggles_the_sort_order(page):
    ascending = sort_by_score(page)
    descending = sort_by_score(page)
    assert len(ascending) >= 7
    assert ascending == sorted(ascending) == descending[::-1]


def test_page_prints_to_pdf(page):
    assert base64.b64decode(page.print_page()).startswith(b"%PDF")


def test_overview_and_figures_precede_the_long_tables(page, populated_cache):
    _, results = populated_cache
    selectors = ("#overview", "img", "#differences", "#scores")
    tops = [page.find_element("css selector", selector).location["y"] for selector in selectors]
    assert tops == sorted(tops)
    cells = page.find_elements("xpath", f"//table[@id='overview']//tr[td='{results[0].benchmark}']/td")
    assert [cell.text for cell in cells[1:3]] == [f"{result.score:.3f}" for result in results[:2]]


def test_names_do_not_break_at_phone_width(page):
    metrics = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    broken_words = page.execute_script(
        """
        const brokenWords = [];
        for (const table of document.querySelectorAll("table")) {
          const walker = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
          while (walker.nextNode()) {
            for (const word of walker.currentNode.data.matchAll(/\\S+/g)) {
              const range = document.createRange();
              range.setStart(walker.currentNode, word.index);
              range.setEnd(walker.currentNode, word.index + word[0].length);
              if (range.getClientRects().length > 1) brokenWords.push(word[0]);
            }
          }
        }
        return brokenWords;
        """
    )
    overflow = page.execute_script("return document.documentElement.scrollWidth - document.documentElement.clientWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert (broken_words, overflow) == ([], 0)
