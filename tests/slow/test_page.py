"""The report in a real browser."""

import shutil

import pytest
import yaml
from playwright.sync_api import sync_playwright

from bootvit_analysis import report
from helpers import require
from known_functions import gated, noisy_study

NAME = '</script><img src=x onerror="alert(1)">'


@pytest.fixture
def page():
    require("chromium")
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: trouble.append(dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
        yield page
        assert trouble == []


def column(page, name):
    index = page.locator("#runs th").all_inner_texts().index(name)
    return page.locator(f"#runs tbody td:nth-child({index + 1})").all_inner_texts()


@pytest.mark.parametrize("runs", [5, 2000])
def test_sorting_brushing_and_copying(tmp_path, page, runs):
    table = noisy_study(gated, 0, settings=1024).head(runs).replace("pool2d", NAME)
    page.goto(report(table, tmp_path).as_uri())
    assert page.inner_text("#selected").startswith(f"{runs} of {runs} runs")
    assert NAME in column(page, "adaptation")
    assert page.evaluate("document.body.scrollWidth <= innerWidth && [...document.images].every(i => i.naturalWidth)")

    assert float(column(page, "val_accuracy")[0]) == pytest.approx(table["val_accuracy"].max(), abs=0.01)
    page.get_by_role("button", name="beta").click()
    betas = [float(text) for text in column(page, "beta")]
    assert betas == sorted(betas)

    axis = page.locator("#parallel .handle").nth(5)  # the data fraction, whose top is 1
    axis.scroll_into_view_if_needed()
    box = axis.bounding_box()
    page.mouse.move(box["x"] + 16, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 16, box["y"] + 60, steps=3)
    page.mouse.up()
    assert page.inner_text("#selected").startswith(f"{(table['config.fraction'] == 1).sum()} of")
    axis.click()
    assert page.inner_text("#selected").startswith(f"{runs} of")

    page.click("#copy")
    assert yaml.safe_load(page.evaluate("getSelection().toString()"))["beta"] in table["config.beta"].tolist()
