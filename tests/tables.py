"""Made-up tables of results."""

import json
from itertools import product

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def runs_of(score, **levels):
    """A run for every combination of the levels. All but the arm and the seed are settings."""
    rows = [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]
    table = pd.DataFrame(rows).rename(columns=lambda name: name if name in ("arm", "seed") else f"config.{name}")
    return table.assign(val_accuracy=[score(**row) for row in rows])


def save_as_study(table, folder, **metadata):
    folder.mkdir()
    metadata = {key: value for key, value in ({"design": "grid"} | metadata).items() if value is not None}
    stored = pa.Table.from_pandas(table).replace_schema_metadata({"bootvit": json.dumps(metadata)})
    pq.write_table(stored, folder / "trials.parquet")
    return folder
