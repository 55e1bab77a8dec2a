"""The ViT sizes, by name."""

from typing import ClassVar, Literal

from pydantic import Field

from bootvit.settings import Settings


class VitSettings(Settings):
    """The paper's ViT-S."""

    name: str = "vit_s"
    """The size to start from; the keys below override it."""
    depth: int = Field(6, ge=1)
    """Blocks."""
    width: int = Field(288, ge=1)
    """Channels of a token; the MLP is four times as wide."""
    heads: int = Field(9, ge=1)
    """Attention heads."""
    patch: int = Field(16, ge=1)
    """Side of a patch in pixels."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """On attention weights, the MLP's hidden layer and both residual branches."""
    patch_init: Literal["default", "normal"] = "default"
    """`normal` starts the patch projection at N(0, 1), as the authors' code does."""

    norm_eps: ClassVar[float] = 1e-5
    agent_post_norm: ClassVar[bool] = False

    def agent_pools(self) -> tuple[int, ...]:
        """The blocks after which a res-like agent halves its grid."""
        return tuple(block for block in (0, 1) if block < self.depth - 1)


class VitB(VitSettings):
    """The paper's ViT-B, which has DeiT-S's size."""

    name: str = "vit_b"
    depth: int = Field(12, ge=1)
    width: int = Field(384, ge=1)
    heads: int = Field(6, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)

    norm_eps: ClassVar[float] = 1e-6
    agent_post_norm: ClassVar[bool] = True

    def agent_pools(self) -> tuple[int, ...]:
        return (2, 8) if self.depth == 12 else super().agent_pools()


MODELS: dict[str, type[VitSettings]] = {"vit_s": VitSettings, "vit_b": VitB}


def default_patch(image_size: int) -> int:
    """The paper's 16 px, or less where that would leave under 8 patches a side."""
    fitting = (patch for patch in (16, 8, 4) if image_size % patch == 0 and image_size >= 8 * patch)
    return next(fitting, 2 if image_size % 2 == 0 else 1)
