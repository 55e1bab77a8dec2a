"""A worker node, started as `ray.cluster_utils` does but in its own process: node.py ADDRESS CPUS GPUS."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus = sys.argv[1:]
resources = {"num_cpus": int(cpus), "num_gpus": int(gpus), "object_store_memory": 10**8}
ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
Node(RayParams(gcs_address=address, include_log_monitor=False, **resources, **ports), head=False)
print("Ray runtime started", flush=True)
signal.pause()
