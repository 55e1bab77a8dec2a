"""The commands in the manual's pages."""

import shlex

from typer.testing import CliRunner

from bootvit.cli.app import app
from helpers import blocks


def commands(page):
    """Each `bootvit` command's arguments."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bootvit ")]


def run(arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
