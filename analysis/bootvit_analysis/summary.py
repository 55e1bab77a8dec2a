"""summary.json: the report's numbers, for programs."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bootvit.results.record import FORMAT_VERSION
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.ranking import Setting, at_edge, winners
from bootvit_analysis.results import Results
from bootvit_analysis.sobol import Sensitivity


def plain(value: Any) -> Any:
    """Strict JSON: what cannot be estimated is null, never NaN."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.8g}") if math.isfinite(value) else None
    return None if pd.isna(value) else value if isinstance(value, int | str) else str(value)


def _fit(fit: Sensitivity) -> dict[str, Any]:
    quality = {"runs": fit.runs, "settings": fit.settings, "r2": fit.r2, "r2_ceiling": fit.r2_ceiling}
    return {
        "seed_sd": fit.seed_sd,
        "sensitivity": fit.indices.to_dict("index"),
        "interactions": fit.interactions,
        "fit": quality | {"residual_sd": fit.residual_sd, "r_hat": fit.r_hat, "disputed": fit.disputed},
    }


def _fits(fits: Mapping[Any, Sensitivity]) -> dict[Any, Any]:
    return {key: _fit(fit) for key, fit in fits.items()}


def _best(results: Results, best: Setting) -> dict[str, Any]:
    names = {"arm": best.arm, "run_id": best.run_id, "setting": best.values, "within": best.within}
    return names | best.score.fields() | {"fresh_seeds": best.confirmed, "at_edge": at_edge(results, best)}


def summary_json(analysis: Analysis, findings: list[str], files: list[str], notes: Sequence[str] = ()) -> str:
    results, best = analysis.results, analysis.best
    by_arm = {
        arm: _fit(fit)
        | {"by_fraction": _fits(analysis.by_fraction.get(arm, {}))}
        | {"by_condition": _fits(analysis.by_condition.get(arm, {}))}
        for arm, fit in analysis.sensitivity.items()
    }
    leaders = {arm: winners(results, arm)[:1] for arm in results.arms if best}
    content = {
        "format_version": FORMAT_VERSION,
        "metric": results.metric,
        "direction": results.direction,
        "threshold": results.threshold,
        "runs": results.counts(),
        "findings": findings,
        "notes": list(notes),
        "arm": results.fitted_arms[0],
        **by_arm[results.fitted_arms[0]],
        "by_arm": by_arm,
        "tables": {name: table.data for name, table in analysis.tables.items() if "mean" in table.data},
        "best": best and _best(results, best),
        "best_by_arm": {arm: _best(results, leader) for arm, own in leaders.items() for leader in own},
        "next": analysis.next_steps,
        "set_aside": results.set_aside,
        "outliers": analysis.outliers()["trial_id"].tolist(),
        "moved_keys": results.moved_keys,
        "early_ranking": analysis.early,
        "files": files,
    }
    return json.dumps(plain(content), indent=1, allow_nan=False, ensure_ascii=False)
