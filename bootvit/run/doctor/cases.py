"""Small recipes that, between them, run every method, family of networks and augmentation."""

from functools import cache
from pathlib import Path

from bootvit.run.api import train

_COMMON = "train.steps=8 train.validations=1 train.report=false"
_DIGITS = "data.image_size=16 data.crop=0.125 data.flip=true data.fraction=0.1 train.batch_size=32"
_VIT = f"{_DIGITS} model.depth=2 model.width=32 model.heads=2 model.patch=4 model.dropout=0"
_MLIT = f"{_VIT} model.name=mlit_xxs model.hidden_first=16 model.hidden_last=8"
_CLIPS = "data.clips=4 data.held_out=1 data.frames=10 data.image_size=32 data.points=4 train.batch_size=2"
_TEACHER = "TEACHER"

CASES = {
    **{method: f"{_VIT} method.name={method}" for method in ("scratch", "agent", "joint", "shared")},
    "guided": f"{_VIT} method.name=guided method.guide={_TEACHER} method.alpha=1",
    "distil, DeiT": f"{_VIT} model.name=deit_ti_distilled method.name=distil method.targets=soft "
    f"method.teacher={_TEACHER}",
    "mae": f"{_MLIT} method.name=mae method.decoder_depth=1 method.decoder_width=24 method.decoder_hidden=8",
    "fast preset": f"{_DIGITS} train.preset=fast",
    "cheap agent": f"{_VIT} method.agent=cheap",
    "mLiT": f"{_MLIT} method.name=scratch",
    "ViT-X": f"{_VIT} model.name=vitx_ti method.name=scratch",
    "entmax": f"{_VIT} method.name=scratch model.attention=entmax",
    "timm": f"{_DIGITS} data.image_size=32 model.name=timm/test_efficientnet method.name=scratch",
    "augmentation": f"{_VIT} method.name=scratch data.augment=deit data.erase=0.5",
    "tracker": f"{_CLIPS} model.name=taptr_v2_tiny",
}


def case_overrides(case: str, folder: Path, *more: str) -> list[str]:
    """Trains into `folder` the teacher that a case may need."""
    words = [*_COMMON.split(), *CASES[case].split(), *more]
    return [word.replace(_TEACHER, _teacher(folder)) if _TEACHER in word else word for word in words]


@cache
def _teacher(folder: Path) -> str:
    out = folder / "teacher"
    train(None, case_overrides("agent", folder, "train.device=cpu", "train.precision=fp32"), out=out)
    return str(out)
