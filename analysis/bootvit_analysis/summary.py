"""summary.json: the report's numbers, for programs."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from bootvit.results.record import FORMAT_VERSION
from bootvit_analysis.analysis import Analysis
from bootvit_analysis.ranking import at_edge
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


def summary_json(analysis: Analysis, findings: list[str], files: list[str]) -> str:
    results, best = analysis.results, analysis.best
    by_arm = {
        arm: _fit(fit)
        | {"by_fraction": {key: _fit(within) for key, within in analysis.by_fraction.get(arm, {}).items()}}
        for arm, fit in analysis.sensitivity.items()
    }
    chosen = best and {"arm": best.arm, "setting": best.values, **best.score.fields(), "fresh_seeds": best.confirmed}
    content = {
        "format_version": FORMAT_VERSION,
        "metric": results.metric,
        "direction": results.direction,
        "threshold": results.threshold,
        "runs": results.counts(),
        "findings": findings,
        "arm": results.fitted_arms[0],
        **by_arm[results.fitted_arms[0]],
        "by_arm": by_arm,
        "tables": {name: table.data for name, table in analysis.tables.items() if "mean" in table.data},
        "best": best and chosen and chosen | {"within": best.within, "at_edge": at_edge(results, best)},
        "outliers": analysis.outliers()["trial_id"].tolist(),
        "moved_keys": results.moved_keys,
        "early_ranking": analysis.early,
        "files": files,
    }
    return json.dumps(plain(content), indent=1, allow_nan=False, ensure_ascii=False)
