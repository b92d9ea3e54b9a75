"""Playwright drives only its own build of Firefox, so these tests use Selenium."""

import shutil

import pytest
from explorers import small
from hosting import address_of, require
from lab import PATIENCE
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import vizopt


@pytest.fixture(scope="module")
def firefox():
    """With both paths given, Selenium downloads nothing. Without DNS, Firefox reaches only this machine."""
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    require(program and driver, "Firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        firefox.set_window_size(1280, 900)
        yield firefox


def visible(firefox, selector, text=""):
    """Waits for such an element."""

    def found(_):
        elements = firefox.find_elements(By.CSS_SELECTOR, selector)
        return next((each for each in elements if each.is_displayed() and text in each.text), None)

    wait = WebDriverWait(firefox, PATIENCE / 2, 0.1, ignored_exceptions=[StaleElementReferenceException])
    return wait.until(found, f"No {selector} shows {text!r}.")


def step_once(firefox):
    visible(firefox, '.vz-player[data-position="0"]:not(.vz-stale)').send_keys(Keys.ARROW_RIGHT)
    node = visible(firefox, '.vz-player[data-position="1"]:not(.vz-stale) .vz-before .node.changed')
    assert node.rect["width"] > 40


def test_the_html_page_from_a_file(firefox, tmp_path):
    vizopt.optimize(small()).save(tmp_path / "run.html")
    firefox.get((tmp_path / "run.html").as_uri())
    step_once(firefox)


def test_widgets_in_jupyterlab(firefox, lab):
    firefox.get(address_of(lab, "lab/workspaces/firefox/tree", "firefox.ipynb"))
    is_ready = "return window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    WebDriverWait(firefox, PATIENCE).until(lambda _: firefox.execute_script(is_ready))
    firefox.execute_script("return jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
    visible(firefox, ".vz-board svg")
    step_once(firefox)
    firefox.execute_script("arguments[0].click()", visible(firefox, ".vz-sidebar label", "hoist_common_factor"))
    visible(firefox, ".vz-offered", "hoist_common_factor")
    assert [still.is_displayed() for still in firefox.find_elements(By.CSS_SELECTOR, ".vz-still")] == [False, False]
