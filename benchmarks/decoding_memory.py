"""Peak memory while 32 threads read files at the pixel limit.

python benchmarks/decoding_memory.py [--files 4]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

SIZE = (12_000, 10_000)
KINDS = {"RGB": "rgb.png", "RGBA": "rgba.png", "I;16": "deep.png"}
# A thread takes eight files at a time, so small ones stand between the large ones.
READ = """
import os, re, sys
os.process_cpu_count = lambda: 32
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 2**20
before = peak()
load_source(ImageSettings(source=sys.argv[1], image_size=64))
print(f"{peak():.2f} GiB, of which {before:.2f} GiB are the libraries")
"""


def main(root, files):
    for mode, name in KINDS.items():
        Image.new(mode, SIZE, 100).save(root / name, compress_level=1)
        for number in range(8 * files):
            (path := root / mode / str(number % 2) / f"{number:04}.png").parent.mkdir(parents=True, exist_ok=True)
            if number % 16 < 2:
                path.hardlink_to(root / name)
            else:
                Image.new(mode, (8, 8), number).save(path)
        environment = os.environ | {"XDG_CACHE_HOME": str(root / "cache")}
        peak = subprocess.check_output([sys.executable, "-c", READ, root / mode], env=environment, text=True)
        print(f"| {files} PNG files in mode {mode} | {peak.strip()} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=4, help="an even number")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args().files)
