import shutil

import pytest

from benchmarks.synthetic import Actor, episode
from nuplan_mdiff_planner.analysis.page import write_page
from nuplan_mdiff_planner.analysis.reasons import verdict
from nuplan_mdiff_planner.analysis.trace import record
from nuplan_mdiff_planner.settings import PlannerConfig


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="driving a browser needs playwright")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a trace's page offline. The test fails if the page logs anything, or asks for anything but itself."""
    page, path, events = browser.new_page(offline=True), tmp_path / "drive.html", []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("dialog", events.append)
    page.on("request", lambda request: events.append(request.url))

    def open_at(trace, step):
        write_page(path, trace, step)
        page.goto(path.as_uri())
        return page

    yield open_at
    page.close()
    assert events == [path.as_uri()]


def test_the_slider_the_keys_and_play_move_through_time(open_page, traces):
    trace = traces["red"]
    page = open_page(trace, 3)
    assert page.inner_text("#clock") == "0.3 s"
    view = page.get_attribute("#world", "transform")
    page.fill("#time", "40")
    assert [page.inner_text(name) for name in ("#clock", "#reason")] == ["4.0 s", trace.reasons[40].text]
    assert page.get_attribute("#world", "transform") != view
    assert page.locator("#lights path").count() == 3
    for key, clock in (("ArrowRight", "4.1 s"), ("Shift+ArrowLeft", "3.1 s"), ("End", "6.9 s"), ("Home", "0.0 s")):
        page.keyboard.press(key)
        assert page.inner_text("#clock") == clock
    page.fill("#time", "66")
    page.click("#play")
    page.locator("#clock", has_text="6.9 s").wait_for()
    assert page.get_attribute("#play", "aria-label") == "Play"


def test_choosing_a_candidate_shows_its_costs_and_verdict(open_page, traces):
    step = traces["queue"].steps[0]
    page, worst = open_page(traces["queue"], 0), int(step.costs.argmax())
    assert page.inner_text("#picked-title") == f"Candidate {step.chosen}"
    page.click(f"#ranking [data-candidate='{worst}']")
    assert page.inner_text("#verdict") == verdict(step, worst)
    total = page.locator("#terms tr:last-child td").all_inner_texts()
    expected = [step.costs[worst], step.costs[worst] - step.costs[step.chosen]]
    assert list(map(float, total[1:])) == pytest.approx(expected, abs=0.011)
    assert page.get_attribute("#picked", "d")
    page.keyboard.press("Escape")
    assert page.inner_text("#verdict").startswith("Chosen")


def test_names_stay_text_and_a_fault_leads_to_its_moment(open_page, traces):
    trace = traces["crash"]
    page = open_page(trace, 20)
    assert (page.text_content("h1"), page.text_content("#driver")) == (trace.episode.log_name, trace.label)
    page.click("[data-step]:has-text('hit pedestrian 1')")
    hit = next(fault for fault in trace.review.faults if fault.metric == "no_ego_at_fault_collisions")
    assert page.input_value("#time") == str(hit.first)
    assert page.text_content("#labels .blamed") == "pedestrian 1"
    assert page.locator("#plots .fault").count() == len(trace.review.faults)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_drive_without_the_check_has_a_page(open_page):
    (trace,) = record([episode(steps=3)], PlannerConfig(safety_check=False).policy(), "base")
    assert open_page(trace, 0).inner_text("#verdict") == "Driven without a safety check."


def test_fifteen_seconds_with_200_boxes_stay_under_5_mb(tmp_path):
    crowd = [Actor(8.0 * (i // 5) - 50, (-3.5, 7, 10, -7, -10)[i % 5], 9.0) for i in range(200)]
    (trace,) = record([episode(crowd, steps=150)], PlannerConfig().policy(), "base")
    write_page(tmp_path / "drive.html", trace, 0)
    assert (tmp_path / "drive.html").stat().st_size < 5e6
