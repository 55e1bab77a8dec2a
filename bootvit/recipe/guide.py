"""The recipe of the guide that `method.guide=auto` trains first."""

from bootvit.methods import MethodSettings
from bootvit.models import MODELS
from bootvit.models.guide_cnn import GUIDE_CNN
from bootvit.schema import OptimSettings, Recipe


def guide_recipe(recipe: Recipe) -> Recipe:
    """It takes the run's `data` and `train`, and none of the ViT's settings, so runs that differ in those share it."""
    method, train = recipe.guidance, recipe.train
    share = train.share if train.flops is None else train.share * method.guide_share
    return Recipe(
        task=recipe.task,
        data=recipe.data,
        model=MODELS[GUIDE_CNN](width=method.guide_width),  # type: ignore[call-arg]
        method=MethodSettings(name="scratch"),
        optim=OptimSettings(
            name="muon",
            lr=method.guide_lr,
            weight_decay=method.guide_weight_decay,
            decay_all=False,
            warmup=0.1,
            schedule="linear",
        ),
        train=train.model_copy(update={"share": share, "validations": 1, "tests": min(1, train.tests)}),
        is_guide=True,
    )
