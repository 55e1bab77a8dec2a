"""Made-up outputs that fill a report, at no cost in training."""

from itertools import product

import numpy as np
import pandas as pd

from bootvit.recipe.layers import flatten, read_yaml
from bootvit.results.folder import Folder
from bootvit.results.inspection import Inspection
from bootvit.results.record import run_folder
from tables import save_as_study

SPACE = {
    "method.alpha": {"low": 0, "high": 1},
    "method.beta": {"low": 0.1, "high": 100, "log": True},
    "method.temperature": {"low": 1, "high": 20, "log": True},
    "method.decay": {"choices": ["linear", "none"]},
    "method.adaptation": {"choices": ["sequence", "pool2d"]},
    "data.fraction": {"choices": [0.1, 0.5, 1.0]},
}
CLASSES = [
    "Corn_(maize)___Cercospora_leaf_spot Gray_leaf_spot",
    "Corn_(maize)___Common_rust_",
    "Corn_(maize)___Northern_Leaf_Blight",
    "Corn_(maize)___healthy",
    "玉米锈病",
    "3",
]


def as_runs(rows, folder, **metadata):
    """Adds what training would have: ids, costs, test scores and epochs."""
    runs = pd.DataFrame(rows).rename(columns=lambda name: f"config.{name}" if "." in name else name)
    random = np.random.default_rng(0)
    runs["trial_id"] = [f"{number:016x}" for number in range(len(runs))]
    runs["test_accuracy"] = runs["val_accuracy"] - random.normal(1, 0.3, len(runs))
    for network, split in product(("agent", "class_head", "distillation_head"), ("val", "test")):
        if network == "agent" or "deit" in metadata["name"]:
            beside = runs["arm"].str.contains("joint|shared|token")
            runs[f"{network}_{split}_accuracy"] = runs[f"{split}_accuracy"].where(beside) - 1.5
    costs = {"parameters": 6_280_000, "macs": 1.37e9, "agent_parameters": 8_660_000, "agent_macs": 1.37e9}
    heavy = 1 + 2 * runs["arm"].str.contains("joint|shared")
    runs = runs.assign(**costs, train_flops=heavy * 4.1e16, seconds=heavy * 7900.0, device="cuda", precision="bf16")
    runs["status"] = np.where(runs["val_accuracy"].isna(), "diverged", "completed")
    save_as_study(runs, folder, directions={"accuracy": "max"}, **metadata)
    epochs = runs[["trial_id", "val_accuracy", "test_accuracy", "train_flops"]].merge(
        pd.DataFrame({"epoch": range(1, 9)}), how="cross"
    )
    for name in ("val_accuracy", "test_accuracy"):
        epochs[name] *= 1 - 0.5 ** epochs["epoch"]
    epochs["train_flops"] *= epochs["epoch"] / 8
    epochs.assign(**{"loss.vit_labels": 2 / epochs["epoch"]}).to_parquet(folder / "epochs.parquet")
    return folder


def searched(folder, arms=("joint",), settings=32, **metadata):
    """The paper's factors at three fractions and two seeds, beside a ViT alone. One setting diverges."""
    random, rows = np.random.default_rng(1), []
    for arm, number in [*product(arms, range(settings)), ("scratch", 0)]:
        setting = {
            "method.alpha": random.random(),
            "method.beta": 10 ** random.uniform(-1, 2),
            "method.temperature": 20 ** random.random(),
            "method.decay": random.choice(["linear", "none"]).item(),
            "method.adaptation": random.choice(["sequence", "pool2d"]).item(),
        }
        gain = 8 - 5 * np.log10(setting["method.beta"] / 2) ** 2
        if arm == "scratch":
            setting, gain = {}, 0
        for fraction, seed in product(SPACE["data.fraction"]["choices"], range(2)):
            score = 96 + 30 * np.log10(fraction) + gain * (1.3 - fraction) + random.normal(0, 0.3 / fraction)
            lost = number == 5 and seed == 0 and fraction == 0.1
            shared = {"arm": arm, "method.name": arm, "data.source": "/home/someone/data/cifar100", "seed": seed}
            rows.append(shared | setting | {"data.fraction": fraction, "val_accuracy": np.nan if lost else score})
    return as_runs(rows, folder, name="What matters", space=SPACE, arms=[*arms, "scratch"], **metadata)


def shipped(path, folder):
    """Three seeds of every arm of a study file, under each value that its tables tell apart."""
    study, random = read_yaml(path), np.random.default_rng(2)
    space = {key: values for key, values in study.get("space", {}).items() if isinstance(values, list)}
    source = flatten(study.get("recipe", {}), "").get("data.source", "cifar100")
    levels = {"data.source": [source], "arm": list(study.get("arms", ["default"])), "seed": range(3)}
    for key in space.keys() & {"data.source", "data.fraction", "method.agent", "train.flops"}:
        levels[key] = [float(value) if value[0].isdigit() else value for value in space[key]]
    rows = [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]
    for row in rows:
        row["val_accuracy"] = 60 + 7 * levels["arm"].index(row["arm"]) % 30 + random.normal(0, 0.3)
    declared = {key: {"choices": levels[key]} for key in space if key in levels}
    return as_runs(rows, folder, name=path.stem, space=declared, report=study.get("report", {}), follows_paper=True)


def single_run(folder, classes=CLASSES):
    """One inspected run, with awkward names for its classes. It never finds the second."""
    random = np.random.default_rng(3)
    as_runs(
        [{"arm": "default", "seed": 0, "data.source": "plants", "val_accuracy": 71.0}],
        folder,
        name="plants",
        design=None,
    )
    labels = np.arange(120) % len(classes)
    predicted = np.where((labels == 1) | (random.random(120) < 0.15), (labels + 1) % len(classes), labels)
    mistakes, pixels = (
        np.flatnonzero(labels != predicted)[:12],
        random.integers(256, size=(30, 8, 8, 3), dtype=np.uint8),
    )
    Inspection(
        trial_id=f"{0:016x}",
        created=0.0,
        split="val",
        classes=classes,
        notes=[],
        labels=labels,
        predicted=predicted,
        probability=random.uniform(0.2, 1, 120),
        mistakes=mistakes,
        mistake_names=[f"/home/someone/plants/{classes[labels[at]]}/{at}.jpg" for at in mistakes],
        mistake_pixels=pixels[:12],
        sample_pixels=pixels[:3],
        sample_positions=np.array([0, 4, 5]),
        attention=random.random((3, 6, 4, 4)),
        distances=random.uniform(1, 2, (6, 3)),
        training_pixels=pixels,
        training_labels=np.arange(30) % len(classes),
    ).save(run_folder(Folder.at(folder), f"{0:016x}"))
    return folder
