"""The ViT's settings, and its sizes: the paper's, DeiT's and ViT-X's."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from bootvit.models.attention import AttentionKind
from bootvit.models.base import ClassifierSettings, Network, Shape, tokens_objection
from bootvit.models.local_start import frequency_count
from bootvit.registry import register

VIT_FAST = "vit_fast"  # the `fast` preset sizes it


class VitSettings(ClassifierSettings):
    depth: int = Field(6, ge=1)
    """Blocks."""
    width: int = Field(288, ge=1)
    """Channels of a token, or of `guide_cnn`'s first convolution."""
    heads: int = Field(9, ge=1)
    """Attention heads."""
    patch: int = Field(16, ge=1)
    """Side of a patch in pixels. Left out, it is smaller where that would leave under 8 patches a side."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """On attention weights, the MLP's hidden layer and both residual branches; in mLiT, on the experts' output."""
    drop_path: float = Field(0.0, ge=0, lt=1)
    """Stochastic depth of the last block; it rises linearly from 0."""
    patch_init: Literal["default", "normal"] = "default"
    """`normal` starts the patch projection at N(0, 1), as the authors' code does."""
    local_start: bool = False
    """Each head starts out reading one neighbouring patch. Only the starting weights change."""
    attention: AttentionKind = "softmax"
    """`entmax` is 1.5-entmax; `xca` is cross-covariance attention, over channels."""
    shortcut: int = Field(0, ge=0)
    """Blocks that each of ViT-X's depth-wise shortcuts spans; 0 for none."""
    positions: bool = True
    """The learned position table."""
    pool: Literal["token", "mean"] = "token"
    """What the classifier reads: the class token, or the mean over patches."""
    distilled: bool = False
    """DeiT's distillation token and its head."""
    fusion: Literal["logits", "softmax"] = "logits"
    """What is averaged over the two heads: DeiT's code takes the logits, its paper the probabilities."""

    norm_eps: ClassVar[float] = 1e-5
    deit_start: ClassVar[bool] = False  # linear layers start at N(0, 0.02²) and not Xavier-uniform

    def objection(self, image_size: int) -> str | None:
        if self.shortcut and self.depth % self.shortcut:
            return f"model.shortcut is {self.shortcut} and model.depth is {self.depth}. Use a span that divides it."
        if self.distilled and self.pool == "mean":
            return "model.pool is mean, but a distilled model reads its two tokens. Change one of them."
        if self.local_start and (self.attention == "xca" or not self.positions):
            return "model.local_start needs model.positions, and attention over tokens. Set it to false."
        if self.local_start and not frequency_count(self.width, self.heads):
            return "model.local_start needs 4 channels a head and 8 in all. Raise model.width, or set it to false."
        return tokens_objection(self.shape(image_size), image_size)

    def shape(self, image_size: int) -> Shape:
        return Shape(self.depth, self.width, self.heads, self.patch)

    def build(self, image_size: int, classes: int) -> Network:
        from bootvit.models.vit import Vit

        return Vit(self, image_size, classes)


class _Deep(VitSettings):
    """The paper's ViT-B, whose agent serves the other 12-block sizes too."""

    norm_eps: ClassVar[float] = 1e-6

    def shape(self, image_size: int) -> Shape:
        return super().shape(image_size)._replace(post_norm=True, pools=(2, 8) if self.depth == 12 else (0, 1))


class _Deit(_Deep):
    deit_start: ClassVar[bool] = True


register(VIT_FAST, VitSettings, depth=3, width=48, heads=4, dropout=0.0, pool="mean", local_start=True)
register("vit_xs", VitSettings, depth=4, width=96, heads=3, dropout=0.0)
register("vit_s", VitSettings)
register("vit_b", _Deep, depth=12, width=384, heads=6, dropout=0.0)
for _size, _heads in (("ti", 3), ("s", 6), ("b", 12)):
    _body: dict[str, Any] = {"depth": 12, "width": 64 * _heads, "heads": _heads, "dropout": 0.0}
    register(f"deit_{_size}", _Deit, **_body)
    register(f"deit_{_size}_distilled", _Deit, **_body, distilled=True)
    if _size != "b":
        register(f"vitx_{_size}", _Deit, **_body, attention="xca", shortcut=1)
