"""The manual's examples run as written, with every budget cut to two steps."""

import re
import runpy

import pytest
import typer
import yaml

from bootvit.cli.app import app
from bootvit.study.checks import check_study
from bootvit.study.spec.study import load_study
from helpers import ROOT, blocks, noise, photos, write_images
from manual import commands, run

PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md"), *ROOT.glob("docs/*/*.md")})


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorials/own-images.md", "docs/own-images.md", "docs/library.md", "docs/methods.md"]
)
def test_the_examples_run(tmp_path, monkeypatch, page):
    photos(tmp_path / "photos", 8), photos(tmp_path / "labelled_photos", 4, 50)
    write_images(tmp_path, {"new_photos/1.png": noise(99)})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bootvit.training.learner.budget_steps", lambda *_: 2)
    for arguments in commands(page):
        if arguments[0] not in ("study", "plan", "report"):  # which slow/test_manual.py runs
            run(arguments)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert list(tmp_path.glob("*/report/report.html"))


@pytest.mark.parametrize("page", ["docs/studies.md", "docs/methods.md"])
def test_the_study_files_are_sound(page):
    assert check_study(load_study(yaml.safe_load(blocks(page, "yaml")[0])))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_study_plan_and_report_has_known_options_and_keys(page, monkeypatch):
    monkeypatch.setattr("bootvit.load_plugin", lambda _: None)  # the file is the reader's
    group = typer.main.get_group(app)
    for name, *arguments in commands(page):
        if name in ("study", "plan", "report"):
            given = group.commands[name].make_context(name, list(arguments)).params
            if name != "report" and not given.get("plugin"):
                # The pages' own files are the reader's, so their overrides are tried on the tutorial's study.
                tutorial = yaml.safe_load(blocks("docs/tutorials/study.md", "yaml")[0])
                study = tutorial if arguments[0].endswith(".yaml") else arguments[0]
                assert load_study(study, given["overrides"] or ()).arms


def test_the_settings_reference_is_current():
    assert runpy.run_path(ROOT / "docs/settings.py")["page"]() == (ROOT / "docs/settings.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
