"""The manual's examples run as written, with every budget cut to two steps."""

import re
import runpy
import shlex

import pytest
import yaml
from typer.testing import CliRunner

from bootvit.cli.app import app
from bootvit.study.checks import check_study
from bootvit.study.spec.study import load_study
from helpers import ROOT, blocks, noise, photos, write_images

PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md")})


@pytest.mark.parametrize("page", ["README.md", "docs/own-images.md", "docs/library.md", "docs/methods.md"])
def test_the_examples_run(tmp_path, monkeypatch, page):
    photos(tmp_path / "photos", 8), photos(tmp_path / "labelled_photos", 4, 50)
    write_images(tmp_path, {"new_photos/1.png": noise(99)})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bootvit.training.learner.budget_steps", lambda *_: 2)
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        words[1:] for words in lines if words[:1] == ["bootvit"] and words[1] not in ("study", "plan", "report")
    ]
    for words in commands:
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert list(tmp_path.glob("*/report/report.html"))


@pytest.mark.parametrize("page", ["docs/studies.md", "docs/methods.md"])
def test_the_study_files_are_sound(page):
    assert check_study(load_study(yaml.safe_load(blocks(page, "yaml")[0])))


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
