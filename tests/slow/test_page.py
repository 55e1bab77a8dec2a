"""The report in a real browser. One browser and three reports serve every test."""

import shutil
import subprocess
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pandas as pd
import pytest
import yaml
from playwright.sync_api import sync_playwright

import made_up
from bootvit_analysis import load, report
from helpers import require

NAME = '</script><img src=x onerror="alert(1)">'
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a report. Whatever reaches the console, a dialog or the network fails the test."""
    pages, trouble = [], []

    def opened(path, width=1280, **options):
        pages.append(page := browser.new_page(**{"viewport": {"width": width, "height": 900}} | options))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: trouble.append(dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = made_up.searched(tmp_path_factory.mktemp("study") / "out")
    return report(out, out / "report", layout={"labels": {"pool2d": NAME}})


@pytest.fixture(scope="module")
def runs(study):
    return load(study.parents[1]).trials


@pytest.fixture(scope="module")
def one_run(tmp_path_factory):
    out = made_up.single_run(tmp_path_factory.mktemp("run") / "out")
    return report(out, out / "report")


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """More runs than are listed, and more factors than are fitted. Only the last one matters."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((600, 41)).round(3)).add_prefix("config.a.long.name.of_factor_")
    return report(table.assign(val_accuracy=50 + 20 * table.iloc[:, -1]), tmp_path_factory.mktemp("crowded"))


def column(page, name):
    index = page.locator("#runs th").all_inner_texts().index(name)
    return page.locator(f"#runs tbody td:nth-child({index + 1})").all_inner_texts()


def axis(page, name):
    """The point at a share of the axis' length, from its lower end."""
    handle = page.get_by_role("slider", name=name, exact=True)
    handle.evaluate("handle => handle.scrollIntoView({block: 'center'})")
    box = handle.bounding_box()
    if box["width"] > box["height"]:
        return lambda share: (box["x"] + 10 + share * (box["width"] - 20), box["y"] + 20)
    return lambda share: (box["x"] + 20, box["y"] + 10 + (1 - share) * (box["height"] - 20))


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def swipe(page, start, end):
    session = page.context.new_cdp_session(page)
    for kind, share in [("touchStart", 0), *(("touchMove", step / 8) for step in range(1, 9)), ("touchEnd", None)]:
        points = [] if share is None else [dict(zip("xy", np.add(start, share * np.subtract(end, start)), strict=True))]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.evaluate("new Promise(requestAnimationFrame)")


def selection_of(kept, runs):
    return f"{len(kept)} of {len(runs)} runs, with a mean validation accuracy of {kept['val_accuracy'].mean():.2f}."


def test_the_findings_and_one_picture_come_first(visit, study):
    page = visit(study)
    assert page.locator("main > *").first.get_attribute("id") == "findings"
    assert 1 <= page.locator("#findings li").count() <= 5
    assert page.locator("#findings img").bounding_box()["y"] < 900
    assert {"spread", "scratch", "unresolved"} <= set(page.locator("#words dt").all_text_contents())


@pytest.mark.parametrize("name", ["study", "one_run"])
def test_each_table_and_figure_links_to_its_files_and_is_described(visit, request, name):
    page = visit(path := request.getfixturevalue(name))
    addresses = page.locator(".files a").evaluate_all("links => links.map(link => link.href)")
    linked = {Path(unquote(urlparse(address).path)) for address in addresses}
    assert all(file.is_file() for file in linked)
    assert {file for suffix in ("tex", "csv", "pdf") for file in path.parent.glob(f"*/*.{suffix}")} <= linked
    for figure in page.locator("figure").all():
        alt = figure.locator("img").get_attribute("alt")
        assert len(alt.split()) >= 8 and alt in figure.locator("figcaption").text_content()
        assert figure.get_by_role("link", name="PDF for a column").count() == 1
    assert "cuda" in page.inner_text("header")


def test_a4_loses_no_column(visit, study, tmp_path):
    require("pdftotext")
    page = visit(study)
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = "".join(subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], text=True).split())
    for table in page.locator("table").all():
        first_row = table.locator("tbody tr").first.locator("td").all_text_contents()
        assert "".join("".join(first_row).split()) in text


@pytest.mark.parametrize("width", [390, 768, 1280])
@pytest.mark.parametrize("name", ["study", "crowded"])
def test_text_is_legible_and_apart_at_any_width(visit, request, name, width):
    page = visit(request.getfixturevalue(name), width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = page.locator("#parallel text").evaluate_all("texts => texts.map(text => text.getBoundingClientRect())")
    assert all(box["left"] >= 0 and box["right"] <= width and box["height"] >= 11 for box in boxes)
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    names = page.locator("#parallel .name").all_text_contents()
    assert len(set(names)) >= page.get_by_role("slider").count()
    for shown, pixels in page.evaluate("[...document.images].map(image => [image.width, image.naturalWidth])"):
        assert 8 / 72 * 220 * shown / pixels >= 11  # 8-point type, drawn at 220 pixels an inch


def test_a_selection_shows_its_bounds_count_and_mean_until_it_is_cleared(visit, study, runs):
    page, fraction = visit(study), runs["config.data.fraction"]
    at = axis(page, "data fraction")
    drag(page, at(0.4), at(1.02))
    assert page.inner_text("#selected") == selection_of(runs[fraction >= 0.5], runs)
    assert page.inner_text("#ranges").strip() == "data fraction: 0.5 or 1."

    at = axis(page, "β")
    drag(page, at(1 / 3), at(2 / 3))
    within = runs[runs["config.method.beta"].between(1, 10)]
    assert page.inner_text("#selected") == selection_of(within[within["config.data.fraction"] >= 0.5], runs)
    low, high = within["config.method.beta"].agg(["min", "max"])
    assert f"β: {low:.4g} to {high:.4g}. Alone it keeps {selection_of(within, runs)}" in page.inner_text("#ranges")
    page.get_by_role("button", name="Clear data fraction").click()
    assert len(column(page, "β")) == len(within)
    page.click("#clear")
    assert page.inner_text("#selected") == selection_of(runs, runs)
    assert page.locator(".brush").count() == 0 and page.is_hidden("#clear")


def test_a_click_that_slips_selects_nothing(visit, study, runs):
    page = visit(study)
    x, y = axis(page, "β")(0.5)
    drag(page, (x, y), (x, y + 1))
    assert page.inner_text("#selected") == selection_of(runs, runs)
    assert page.locator(".brush").count() == 0


def test_the_keyboard_selects(visit, study, runs):
    page, fraction = visit(study), runs["config.data.fraction"]
    slider = page.get_by_role("slider", name="data fraction")
    for key, kept in (("ArrowDown", fraction <= 0.5), ("Shift+ArrowUp", fraction == 0.5), ("Escape", fraction > 0)):
        slider.press(key)
        assert page.inner_text("#selected") == selection_of(runs[kept], runs)


def test_a_finger_selects_along_an_axis_and_scrolls_across_it(visit, study, runs):
    page = visit(study, **PHONE)
    at, top = axis(page, "data fraction"), page.evaluate("scrollY")
    swipe(page, at(0.3), at(1))
    selected = selection_of(runs[runs["config.data.fraction"] >= 0.5], runs)
    assert (page.inner_text("#selected"), page.evaluate("scrollY")) == (selected, top)
    x, y = at(0.1)
    swipe(page, (x, y), (x + 10, y - 200))
    assert page.inner_text("#selected") == selected
    assert page.evaluate("scrollY") > top


def test_the_strongest_of_many_factors_is_kept_and_the_rest_are_named(visit, crowded):
    page = visit(crowded)
    names = page.get_by_role("slider").evaluate_all("axes => axes.map(axis => axis.ariaLabel)")
    assert len(names) == 13 and "a.long.name.of_factor_40" in names
    for caption in ("#chooser .caption", "#figure-factors figcaption"):
        assert "the 12 strongest factors. Left out: a.long.name.of_factor_" in page.inner_text(caption)
    assert page.inner_text("#selected").endswith("The first 500 are listed.")


def test_a_click_on_the_arrow_sorts_and_numbers_stand_to_the_right(visit, study, runs):
    page = visit(study)
    assert float(column(page, "validation accuracy")[0]) == round(runs["val_accuracy"].max(), 2)
    heading = page.locator("#runs th", has_text="β")
    for descending in (False, True):
        box = heading.bounding_box()
        heading.click(position={"x": box["width"] - 14, "y": box["height"] - 14})
        betas = [float(text) for text in column(page, "β") if text]
        assert betas == sorted(betas, reverse=descending)
    cells = page.locator("tbody td").evaluate_all(
        "cells => cells.map(c => [c.innerText, getComputedStyle(c).textAlign])"
    )
    assert {side for text, side in cells if "." in text and text.replace(".", "").isdigit()} == {"right"}
    assert set(column(page, "device")) == {"cuda"}


def test_names_stay_text_and_the_recipe_is_copied(visit, study, runs):
    page = visit(study)
    assert NAME in column(page, "adaptation")
    page.click("#copy")
    copied = yaml.safe_load(page.evaluate("getSelection().toString()"))
    assert copied["method"]["beta"] in runs["config.method.beta"].tolist()


def test_a_single_run_names_its_worst_class_and_its_device(visit, one_run):
    page = visit(one_run)
    assert f"The worst class is “{made_up.CLASSES[1]}”, with a recall of 0.0." in page.inner_text("#table-classes")
    assert "trained on cuda" in page.inner_text("#run")


def test_a_single_runs_figures_name_their_classes(visit, one_run):
    """Read from the PDF files that the page links to."""
    require("pdftotext")
    page = visit(one_run)

    def words(name):
        link = page.locator(f"#figure-{name} a").first.get_attribute("href")
        return " ".join(subprocess.check_output(["pdftotext", "-raw", one_run.parent / link, "-"], text=True).split())

    assert all(name in words("confusion") for name in ("Cercospora", "Common rust", "Northern", "healthy"))
    assert "true: 3; predicted: 3" in words("attention")
    assert "predicted: 3" in words("mistakes") and "% sure" in words("mistakes")
    if subprocess.check_output(["fc-list", ":lang=zh"]):
        assert "玉米锈病" in words("samples")
        assert b"LastResort" not in (one_run.parent / "figures/samples.pdf").read_bytes()


def test_the_dark_theme_darkens_charts_and_spares_photographs(visit, one_run):
    page = visit(one_run, color_scheme="dark")

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{name}")

    assert (style("body", "backgroundColor"), style("td", "color")) == ("rgb(20, 20, 20)", "rgb(230, 232, 235)")
    assert "invert" in style("#figure-training img", "filter") and style("#figure-samples img", "filter") == "none"
    page.emulate_media(media="print")
    assert style("body", "backgroundColor") == "rgb(255, 255, 255)"
