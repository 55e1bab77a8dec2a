"""What the training loop asks of a method."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from bootvit.models.base import ClassifierSettings
from bootvit.models.blueprint import Blueprint
from bootvit.models.parameter_groups import ParameterGroups, groups_by_name, parameter_groups
from bootvit.registry import CLASSIFICATION, Registry
from bootvit.settings import Settings

METHODS: Registry[type[Method]] = Registry("method.name")
Losses = dict[str, Tensor]
# Runs the method on the step's batch, and leaves the given tensors' gradients averaged over workers.
Backward = Callable[[Iterable[Tensor]], Losses]


class MethodSettings(Settings):
    name: str = "joint"
    """The objective."""

    def unused(self) -> set[str]:
        """The keys that these values leave without any effect. Runs that differ only in them are one run."""
        return set()

    def follows_budget(self) -> bool:
        """Whether `progress` is to count steps under a budget in steps or FLOPs. Otherwise it counts whole epochs."""
        return False


class Method(nn.Module):
    """Built as `Method(settings, blueprint)`.

    `forward(batch, progress)` returns named losses, each a mean over the batch. `progress` is a scalar tensor on
    the device, which runs from 0 towards 1.
    """

    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    task: ClassVar[str] = CLASSIFICATION  # that it serves
    teacher: Callable[..., Any] | None = None  # the blueprint's, where the settings name a `teacher`

    def __init_subclass__(cls, name: str | None = None, task: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.task = task or cls.task
        if name:
            METHODS.add(name, cls)

    @classmethod
    def recipe_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that this method changes, as dotted keys."""
        return {}

    @classmethod
    def objection(cls, settings: Any, model: ClassifierSettings, image_size: int) -> str | None:
        """Why the method cannot train that classifier. It opens with the key to change."""
        return None

    def kept(self) -> Any:
        """The network that the run is for."""
        return self.networks()[""]

    def networks(self) -> dict[str, Any]:
        """What to evaluate, by the prefix of its result columns. The network that is kept has none."""
        raise NotImplementedError

    def calls_guide(self) -> bool:
        return False

    def parameter_groups(self) -> ParameterGroups:
        """What its networks offer. Only the one that is kept has layers."""
        parts = [parameter_groups(child) for child in self.children()]
        # A method's own layers and tables, outside any network, go by their names.
        networks = (child for child in self.children() if hasattr(child, "parameter_groups"))
        covered = {weight for network in networks for weight in network.parameters()}
        named = groups_by_name(self)
        ends = [weight for part in parts for weight in part.ends]
        ends += [weight for weight in named.ends if weight not in covered]
        tables = [weight for part in parts for weight in part.tables]
        tables += [weight for weight in named.tables if weight not in covered]
        return ParameterGroups(parameter_groups(self.kept()).layers, ends, tables)

    def leaves(self) -> list[Tensor]:
        """What the backward pass gives gradients to. Called once, when the weights are on their device."""
        return list(self.parameters())

    def adjust_gradients(self) -> None:
        """Changes `.grad` in place, after it is averaged over the workers and before it is clipped."""

    def set_gradients(self, backward: Backward) -> Losses:
        """Overridden by a method that needs several passes of its own, and not called otherwise."""
        return backward(self.parameters())


class OneNetwork(Method):
    """Trains the recipe's model, as `self.network`. A subclass gives `forward`."""

    def __init__(self, settings: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.settings, self.network = settings, blueprint.network()
        self.teacher = blueprint.teacher

    def networks(self) -> dict[str, Any]:
        return {"": self.network}
