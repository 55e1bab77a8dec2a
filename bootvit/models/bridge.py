"""timm's models as networks. timm is slow to import, so it is imported on use."""

from functools import cache
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from bootvit.errors import InputError, suggest
from bootvit.models.attention import onto_patches, scores, split_heads
from bootvit.models.base import MODELS, ClassifierSettings, ModelSettings, Network, Output, Shape, inputs_of
from bootvit.models.conv import channels_last
from bootvit.models.parameter_groups import ParameterGroups, parameter_groups
from bootvit.registry import register

TIMM, GIVEN = "timm/", "given"


def shape_of(model: Any) -> Shape | None:
    from timm.models import VisionTransformer

    if not isinstance(model, VisionTransformer):
        return None
    blocks: Any = model.blocks
    return Shape(len(blocks), model.embed_dim, blocks[0].attn.num_heads, model.patch_embed.patch_size[0])


class Timm(Network):
    def __init__(self, model: Any, config: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.model: Any = model
        self.config, self.is_vit = config, shape_of(model) is not None

    def forward(self, images: Tensor, blocks: bool = False) -> Output:
        if not (blocks and self.is_vit):
            return Output(self.model(images), [])
        tokens, outputs = self.model.forward_intermediates(images, output_fmt="NLC")
        grid = self.model.patch_embed.dynamic_feat_size(images.shape[2:])
        return Output(self.model.forward_head(tokens), [output.unflatten(1, grid) for output in outputs])

    def with_stages(self, images: Tensor) -> Output:
        """As `forward` with blocks, but a CNN gives its last four stages. It has none if timm cannot tell them."""
        if self.is_vit or not hasattr(self.model, "forward_intermediates"):
            return self(images, True)
        last, stages = self.model.forward_intermediates(images)
        return Output(self.model.forward_head(last), [channels_last(stage) for stage in stages[-4:]])

    def objection(self, image_size: int, classes: int) -> str | None:
        device, training = next(self.parameters()).device, self.training
        try:
            with torch.no_grad():
                outputs = self.eval()(torch.zeros(1, 3, image_size, image_size, device=device)).logits.shape[-1]
        except (AssertionError, RuntimeError) as error:
            return f"it does not take {image_size} px RGB images ({error}). Change it, or data.image_size."
        finally:
            self.train(training)
        return None if outputs == classes else f"it has {outputs} outputs. Create it with num_classes={classes}."

    def attention(self, images: Tensor) -> list[Tensor]:
        layers = [block.attn for block in self.model.blocks] if self.is_vit else []
        maps = []
        for layer, x in zip(layers, inputs_of(layers, self, images), strict=True):
            q, k, _ = split_heads(layer.qkv(x), layer.num_heads)
            maps.append(scores(layer.q_norm(q), layer.k_norm(k)).softmax(-1))
        return [onto_patches(weights, self.model.num_prefix_tokens) for weights in maps]

    def timm_config(self) -> dict[str, Any] | None:
        return self.config

    def portable_weights(self) -> dict[str, Tensor]:
        return self.model.state_dict()

    def classifier_names(self) -> tuple[str, ...]:
        names = getattr(self.model, "pretrained_cfg", {}).get("classifier") or "head"
        return tuple(f"{name}." for name in ([names] if isinstance(names, str) else names))

    def parameter_groups(self) -> ParameterGroups:
        return parameter_groups(self.model, self.classifier_names())


class TimmSettings(ClassifierSettings):
    drop_path: float = Field(0.0, ge=0, lt=1)

    def objection(self, image_size: int) -> str | None:
        return _survey(self, image_size)[0]

    def shape(self, image_size: int) -> Shape | None:
        return _survey(self, image_size)[1]

    def build(self, image_size: int, classes: int) -> Timm:
        import timm

        architecture = self.name.removeprefix(TIMM).partition(".")[0]
        if not timm.is_model(architecture):
            hint = suggest(architecture, timm.list_models())
            raise ValueError(f"timm has no such model. {hint if len(hint) < 200 else 'See timm.list_models().'}")
        known = timm.get_pretrained_cfg(architecture)
        arguments = {"img_size": image_size} if known and known.fixed_input_size else {}
        depth: dict[str, Any] = {"drop_path_rate": self.drop_path} if self.drop_path else {}
        model = timm.create_model(architecture, num_classes=classes, **(depth | arguments))
        return Timm(model, {"architecture": architecture, "model_args": arguments})


@cache
def _survey(settings: TimmSettings, image_size: int) -> tuple[str | None, Shape | None]:
    try:
        with torch.random.fork_rng([]):
            network = settings.build(image_size, 2)
        objection = network.objection(image_size, 2)
    except (AssertionError, TypeError, ValueError) as error:
        return f"model.name is {settings.name}: {error}", None
    return objection and f"model.name is {settings.name}: {objection}", shape_of(network.model)


class _Cnn(TimmSettings):
    @classmethod
    def recipe_defaults(cls) -> dict[str, Any]:
        return {"method.name": "scratch", "optim.clip": None}


class GivenSettings(ClassifierSettings):
    def build(self, image_size: int, classes: int) -> Network:
        raise InputError("model.name: this run's model was handed over in Python. Pass it again, as model=...")


register("resnet50", _Cnn)
register("efficientnet_b2", _Cnn)


def settings_for(name: str) -> type[ModelSettings] | None:
    if name.startswith(TIMM):
        return TimmSettings
    return GivenSettings if name == GIVEN else MODELS.get(name)
