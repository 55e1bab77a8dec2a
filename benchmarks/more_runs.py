"""How the report's count of further runs compares with what it takes to reach a verdict, on known functions.

python benchmarks/more_runs.py [STUDIES]
"""

import math
import sys
from itertools import cycle, product

import pandas as pd

from bootvit_analysis import load, sensitivity
from known_functions import FUNCTIONS, noisy_study

SIZES = [32, 48, 72, 108, 162, 243, 364, 512]
ASKED_AT = SIZES[:3]


def follow(function, seed, noise):
    """Grows one Sobol study until every factor has had a verdict. A row for each count that the report gave."""
    table, asked, rows, before = noisy_study(function, seed, SIZES[-1], 1, noise), [], [], None
    for size in SIZES:
        found = sensitivity(load(table.head(size))).indices
        settled = [row for row in asked if found.loc[row["factor"], "verdict"] != "unresolved"]
        # The verdict came somewhere between the last two sizes.
        rows += [row | {"took": math.sqrt(size * before)} for row in settled]
        asked, before = [row for row in asked if row not in settled], size
        if size in ASKED_AT:
            more = found["more_runs"].dropna()
            asked += [{"factor": key, "runs": size, "said": size + count} for key, count in more.items()]
        elif not asked:
            break
    return [row | {"function": function.__name__, "seed": seed} for row in rows + asked]


def describe(rows):
    """A factor that never had a verdict counts as a miss."""
    ratio = rows["said"] / rows["took"].fillna(math.inf)
    quantiles = {f"said / took, {share:.0%}": ratio.quantile(share) for share in (0.1, 0.5, 0.9)}
    shares = {"within 2x": ratio.between(0.5, 2).mean(), "enough": (ratio >= 1).mean()}
    return {"counts": len(rows), **quantiles, **shares, "never": rows["took"].isna().sum()}


def main(studies):
    cases = product(FUNCTIONS, range(100, 100 + studies))  # the rule was chosen on seeds below 100
    rows = pd.DataFrame([row for case, noise in zip(cases, cycle([0.6, 1.2])) for row in follow(*case, noise)])
    whole = rows.groupby(["function", "seed", "runs"])[["said", "took"]].max(skipna=False)
    print(f"{studies} studies a function, with one seed a setting. Runs in all, as the report said and as it took:")
    print(pd.DataFrame({"each factor": describe(rows), "a study's last factor": describe(whole)}).round(2).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
