"""Writes a table's scores: rounded column by column, with the best marked and n said once."""

from collections import Counter
from collections.abc import Iterable, Sequence

from bootvit_analysis.formats import Best
from bootvit_analysis.intervals import Estimate
from bootvit_analysis.results import Results
from bootvit_analysis.rounding import MISSING, bounds, decimals, deviation, number
from bootvit_analysis.sources.metrics import Direction


class Cells:
    """± is always the standard deviation, and brackets are always the 95 % interval."""

    def __init__(self, results: Results, estimates: Iterable[Estimate]) -> None:
        counts = Counter(estimate.n for estimate in estimates if estimate.n)
        self.usual_n = max(counts, key=lambda n: (counts[n], n), default=0)
        self.most_decimals = results.digits
        self.uncertainty = results.layout.uncertainty
        self._written: set[str] = set()  # what the key has to explain

    def scores(
        self,
        scores: Sequence[Estimate],
        direction: Direction | None = None,
        *,
        rivals: Sequence[bool] | None = None,
        most_decimals: int | None = None,
    ) -> list[str | Best]:
        """One column. With a direction, the best is marked among the `rivals`, which by default are all."""
        places = decimals(scores, most_decimals or self.most_decimals)
        texts = [self._text(score, places, "", self.uncertainty) if score.n else MISSING for score in scores]
        means = {row: score.mean for row, score in enumerate(scores) if score.n and (rivals is None or rivals[row])}
        if direction is None or len(means) < 2:
            return list(texts)
        # Means that read alike are marked alike.
        best = number((max if direction == "max" else min)(means.values()), places)
        marked = {row for row, mean in means.items() if number(mean, places) == best}
        if len(marked) == len(means):
            return list(texts)
        self._written.add("best")
        return [Best(text) if row in marked else text for row, text in enumerate(texts)]

    def gains(self, gains: Sequence[Estimate]) -> list[str]:
        """One column of differences. Each has its interval, which shows whether it could be none."""
        places = decimals(gains, self.most_decimals)
        return [self._text(gain, places, "+", "interval") if gain.n else "" for gain in gains]

    def key(self) -> str:
        """The line under the table. It explains the cells that have been written."""
        if not self.usual_n:
            return ""
        unless = " unless stated" if "n" in self._written else ""
        if not self._written & {"sd", "interval"}:
            sentences = ["One seed each (n = 1)."]
        else:
            sentences = [f"{'Mean ± sd' if 'sd' in self._written else 'Mean'} over seeds, n = {self.usual_n}{unless}."]
        if "interval" in self._written:
            sentences.append("Brackets: 95 % interval.")
        if "best" in self._written:
            sentences.append("Bold: best mean.")
        return " ".join(sentences)

    def _text(self, estimate: Estimate, places: int, sign: str, uncertainty: str) -> str:
        parts = {"mean": number(estimate.mean, places, sign)}
        if estimate.n > 1 and uncertainty != "interval":
            parts["sd"] = f"± {deviation(estimate.sd, places)}"
        if estimate.n > 1 and uncertainty != "sd":
            parts["interval"] = bounds(estimate.mean - estimate.half, estimate.mean + estimate.half, places)
        if estimate.n != self.usual_n:
            parts["n"] = f"(n = {estimate.n})"
        self._written.update(parts)
        return " ".join(parts.values())
