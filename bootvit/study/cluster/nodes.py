"""Checks that a node can do the work: before the study where it is up by then, and in each worker."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bootvit.data.sources import warm_source
from bootvit.errors import InputError
from bootvit.recipe.resolve import stored_recipe
from bootvit.results.folder import Folder
from bootvit.study.cluster.channel import RunEnd
from bootvit.study.cluster.job import Placement, Setup
from bootvit.study.cluster.placement import live_nodes, workers_on
from bootvit.study.cluster.plugin_transfer import receive
from bootvit.training.loop import VERSION

MARKER_FILE = "visible"
NFS_SECONDS = 70.0  # by default, NFS remembers for up to a minute that a file is not there
Samples = list[tuple[dict[str, Any], str]]  # resolved recipes, with the fingerprint of their data


def appears(folder: Folder, is_there: Callable[[], bool], patience: float) -> bool:
    """Waits for what another node has written to a shared disk. A bucket shows it at once."""
    deadline = time.monotonic() + patience
    while not is_there():
        if not folder.on_disk or time.monotonic() >= deadline:
            return False
        time.sleep(0.5)
    return True


def node_name(address: str, node_id: str) -> str:
    return f"{address} ({node_id[-8:]})"


@cache
def _prepare(setup: Setup) -> None:
    if setup.version != VERSION:
        raise InputError(f"it has bootvit {VERSION} and the driver has {setup.version}. Install the same on both.")
    if not appears(setup.marker, lambda: setup.marker.read(MARKER_FILE) is not None, setup.patience):
        raise InputError(f"it cannot see the output {Folder(setup.marker.root)}. Use a shared folder or a bucket.")
    receive(setup.plugins, lambda: RunEnd(setup.mailbox).plugins())


def node_problem(setup: Setup, samples: Samples) -> str | None:
    """Looks at the output, imports the plugins and fetches the data, as the driver has done without fault."""
    try:
        _prepare(setup)
        for values, fingerprint in samples:
            warm_source(stored_recipe(values).data, fingerprint)
    except (InputError, OSError) as error:
        return str(error)
    except ImportError as error:
        return f"{error}. Install what the plugins need on it."
    return None


def inspect_nodes(placements: Iterable[Placement], setup: Setup, samples: Samples) -> None:
    """Refuses the study before any run, if a node that is up and could train has a problem."""
    inspect, problems = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(node_problem), []
    pending = {
        node_name(node["NodeManagerAddress"], node["NodeID"]): inspect.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(setup, samples)
        for node in live_nodes()
        if any(workers_on(node["Resources"], placement) for placement in placements)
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
