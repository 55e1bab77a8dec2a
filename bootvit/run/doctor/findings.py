"""What the checks found, and the table that shows it."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

_FOLDERS = re.compile(r"(?<![\w/.:])(?:[A-Za-z]:|~)?[/\\](?:[^\s/\\'\"]+[/\\])+")
_LONGEST_DETAIL = 500


class Finding(NamedTuple):
    check: str
    subject: str
    result: Literal["passed", "failed", "skipped"]
    detail: str


def for_sharing(text: str) -> str:
    """One line, without this machine's name or folders. A file keeps its own name."""
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"{re.escape(home)}\b", "~", text)
    host = socket.gethostname()
    text = re.sub(rf"(?<![\w.-])({re.escape(host)}|{re.escape(host.partition('.')[0])})\b[\w.-]*", "HOST", text)
    line = " ".join(_FOLDERS.sub("", text).split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[:_LONGEST_DETAIL]}..."


@dataclass(frozen=True)
class Checkup:
    software: str
    findings: list[Finding]
    seconds: float

    @property
    def passed(self) -> bool:
        """A skipped check is no failure."""
        return all(finding.result != "failed" for finding in self.findings)

    def __str__(self) -> str:
        """A Markdown table that also reads well in a terminal."""
        rows = [("check", "subject", "result", "detail")]
        for check, subject, result, detail in self.findings:
            rows.append((check, subject, result.upper() if result == "failed" else result, detail.replace("|", "\\|")))
        widths = [*(max(len(row[column]) for row in rows) for column in range(3)), 0]
        rows.insert(1, ("---",) * 4)
        lines = [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]
        results = [finding.result for finding in self.findings]
        counts = ", ".join(f"{results.count(result)} {result}" for result in ("passed", "failed", "skipped"))
        return "\n".join([self.software, "", *lines, "", f"{counts}, in {self.seconds:.0f} s."])
