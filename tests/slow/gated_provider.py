"""Ray's one-machine node provider, with a cloud that delivers only while a file exists."""

import time
from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class GatedProvider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments, **options):
        while not Path(self.provider_config["gate"]).exists():
            time.sleep(0.1)
        return super().create_node_with_resources_and_labels(*arguments, **options)
