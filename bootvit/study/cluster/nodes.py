"""What a cluster can hold, and whether its nodes can do the work."""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import ray
from ray._private.state import state
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bootvit.data.sources import load_source
from bootvit.errors import InputError
from bootvit.recipe.resolve import stored_recipe
from bootvit.recipe.schema import Recipe
from bootvit.results.folder import Folder
from bootvit.study.cluster.plugin_transfer import Shipment, receive
from bootvit.study.cluster.trial import Placement, check_output
from bootvit.study.spec.study import Study
from bootvit.training.loop import VERSION

Nodes = list[tuple[Mapping[str, float], int]]  # resources, and how many nodes have them
Samples = list[tuple[dict[str, Any], str]]  # resolved recipes, with the fingerprint of their data


def present_nodes() -> Nodes:
    return [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]


def _possible_nodes() -> Nodes:
    """What an autoscaler may start."""
    config = state.get_cluster_config()
    groups = config.node_group_configs if config else []
    return [(dict(group.resources), sys.maxsize if group.max_count < 0 else group.max_count) for group in groups]


def slots(nodes: Nodes, placement: Placement) -> int:
    """How many workers fit at once."""

    def on_node(resources: Mapping[str, float]) -> int:
        by_gpu = resources.get("GPU", 0) * math.floor(1 / placement.gpus + 1e-9) if placement.gpus else math.inf
        return int(min(resources.get("CPU", 0) // placement.cpus, by_gpu))

    return sum(on_node(resources) * count for resources, count in nodes)


def place(study: Study, recipe: Recipe, rendezvous: str | None) -> Placement:
    """Refuses a run that the cluster can never hold, which would otherwise wait for ever."""
    present, possible, gpus = present_nodes(), _possible_nodes(), study.settings.gpus
    if gpus is None:
        has_gpus = any(resources.get("GPU") and count for resources, count in present + possible)
        gpus = float({"auto": has_gpus, "cpu": False, "mps": False, "cuda": True}[recipe.train.device])
    placement = Placement(recipe.train.workers, study.settings.cpus, gpus, rendezvous)
    if (most := max(slots(present, placement), slots(possible, placement))) < placement.workers:
        raise InputError(
            f"{study.origin}train.workers is {placement.workers}, each with cpus={placement.cpus} and gpus={gpus:g}, "
            f"but the cluster can hold at most {most} such workers. Ask for fewer, or use a larger cluster."
        )
    return placement


def _inspect_node(version: str, scratch: Folder, plugins: Shipment, samples: Samples) -> str | None:
    if version != VERSION:
        return f"it has bootvit {VERSION} and the driver has {version}. Install one version everywhere."
    try:
        check_output(scratch)
        receive(plugins, scratch)
        for values, fingerprint in samples:
            settings = stored_recipe(values).data
            if load_source(settings).fingerprint != fingerprint:
                return f"its data.source {settings.source} differs from the driver's. Copy the same files to it."
    except (InputError, OSError) as error:
        return str(error)
    except ImportError as error:
        return f"{error}. Install what the plugins need on it."
    return None


def inspect_nodes(placements: Iterable[Placement], scratch: Folder, plugins: Shipment, samples: Samples) -> None:
    """Before any run, has each node that could train look at the output, import the plugins and fetch the data."""
    inspect, problems = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_inspect_node), []
    pending = {
        f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})": inspect.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(VERSION, scratch, plugins, samples)
        for node in ray.nodes()
        if node["Alive"] and any(slots([(node["Resources"], 1)], placement) for placement in placements)
    }
    for name, answer in pending.items():
        try:
            problem = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            problem = f"{str(error).strip().splitlines()[-1]}. Install the driver's bootvit on it."
        except ray.exceptions.RayError:
            continue  # the node has just gone, as spot nodes do
        if problem:
            problems.append(f"Node {name}: {problem}")
    if problems:
        raise InputError("\n".join(problems))


def release(tag: int) -> None:
    """Frees the workers' reservation, which outlives a Ray Train controller that was killed."""
    for identifier, group in ray.util.placement_group_table().items():
        if group["state"] != "REMOVED" and group["bundles"].get(0, {}).get("memory") == tag:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(identifier)))
