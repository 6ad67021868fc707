"""Uses the page of `Sandbox::mixed_run` in Chromium, as a reader would."""

import json
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

options = webdriver.ChromeOptions()
for flag in ["--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1280,900"]:
    options.add_argument(flag)
options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
page = Path(sys.argv[1]).resolve().as_uri()

with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as browser:

    def found(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    def cases():
        return [title.text.rsplit("=", 1)[1] for title in found("#matrix tbody th")]

    browser.get(page)
    assert "1 of 9 results failed" in found("h1")[0].text
    for section in ["wrong", "backends", "fastest"]:
        assert found(f"#{section}")[0].location["y"] < 600, section
    assert "</script><img src/onerror>" in found("#matrix thead th")[2].text
    assert not found("img") and len(found("script")) == 2 and len(found("svg")) == 2

    assert cases() == ["8", "16", "24", "40", "9"]
    found("#find")[0].send_keys("GEMM m=2")
    assert cases() == ["24"]
    found("#find")[0].clear()
    Select(found("#show")[0]).select_by_value("failed")
    assert cases() == ["40"]
    Select(found("#show")[0]).select_by_value("")

    rows = json.loads(found("#data")[0].get_attribute("textContent"))["rows"]
    timed = sorted(rows[:3], key=lambda row: row["cells"][1]["keys"][1])
    by_time = [row["title"].rsplit("=", 1)[1] for row in timed]
    Select(found("#key")[0]).select_by_visible_text("time")
    for expected in [by_time, by_time[::-1]]:
        found("#matrix thead button")[2].click()
        assert cases() == expected + ["40", "9"], cases()

    for width in [360, 1280]:
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width

    found("#matrix td button")[0].click()
    details = found("#result")[0].text
    assert all(part in details for part in ["median", "absolute", "upload", "etalon run -b cpu"]), details
    assert len(found("#result .bins i")) == 24

    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith("data:")} == {page}, requests

    found("#result a")[0].click()
    assert browser.current_url.endswith(".api.log"), browser.current_url
    assert "enqueue" in found("body")[0].text
