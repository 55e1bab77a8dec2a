"""How often the verdicts and intervals are right on rough landscapes, under each design.

python benchmarks/rough_accuracy.py [STUDIES [ROWS.csv]]

With a file, each study's row is kept there, and a second command goes on where the first stopped.
"""

import sys
from itertools import product
from pathlib import Path

import pandas as pd

from bootvit_analysis import sensitivity
from landscapes import DESIGNS, KINDS, study

FIRST_SEED = 100  # the rules were chosen on seeds below this
NAMES = ["kind", "design", "seed"]


def judge(kind, design, seed):
    results, truth = study(kind, design, seed)
    fit = sensitivity(results)
    found, real = fit.indices.loc[truth.index], truth["spread"] > results.threshold
    indexed = found["total"].notna()
    covered = (found["total_low"] <= truth["total"] + 1e-9) & (truth["total"] <= found["total_high"])
    return {
        "kind": kind.__name__,
        "design": design,
        "seed": seed,
        "unused matters": found.loc["unused", "verdict"] == "matters",
        "dominant found": found.loc[truth["total"].idxmax(), "verdict"] == "matters",
        "coverage": covered[indexed].mean(),
        "wrong verdicts": (found["verdict"] == real.map({True: "negligible", False: "matters"})).sum(),
        "verdicts": (found["verdict"] != "unresolved").sum(),
        "worst error": (found["total"] - truth["total"]).abs().max(),
        "widest interval": (found["total_high"] - found["total_low"]).max(),
        "mixed": (fit.r_hat or 0) < 1.1,
    }


def main(studies, kept, designs=DESIGNS):
    rows = pd.read_csv(kept).to_dict("records") if kept and kept.exists() else []
    done = {tuple(row[name] for name in NAMES) for row in rows}
    for seed, kind, design in product(range(FIRST_SEED, FIRST_SEED + studies), KINDS, designs):
        if (kind.__name__, design, seed) not in done:
            rows.append(judge(kind, design, seed))
            if kept:
                pd.DataFrame(rows[-1:]).to_csv(kept, mode="a", header=not kept.exists(), index=False)
    groups = pd.DataFrame(rows).drop(columns="seed").groupby(["kind", "design"], sort=False)
    print(groups.mean().assign(studies=groups.size()).round(2).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100, Path(sys.argv[2]) if sys.argv[2:] else None)
