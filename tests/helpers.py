"""What several test files need: a tiny recipe, the command line, and data files."""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source

ROOT = Path(__file__).parents[1]
BOOTVIT = [sys.executable, "-m", "bootvit"]
TINY = {
    "model.depth": 2,
    "model.width": 16,
    "model.heads": 2,
    "data.fraction": 0.1,
    "train.steps": 10,
    "train.batch_size": 32,
    "train.precision": "fp32",
    "train.device": "cpu",
    "train.report": False,
}


LONG = TINY | {"train.steps": 200, "train.validations": 2, "train.checkpoint_seconds": 0.3}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def cli(*arguments, code=0, prefix=(), **options):
    done = subprocess.run(
        [*prefix, *BOOTVIT, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def started(command, **options):
    """A process that is ended, by its id, when the block is left."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def trials(out):
    return pd.read_parquet(f"{out}/trials.parquet")


def outcome(out):
    """Everything that two equal runs or studies must share: the epochs table without its clock."""
    return pd.read_parquet(f"{out}/epochs.parquet").drop(columns="train_seconds")


def study_file(folder, **content):
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump({"recipe": TINY} | content, sort_keys=False))
    return path


def encoded(pixels, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def write_parquet(path, images, labels, names=None):
    cells = [{"bytes": image if isinstance(image, bytes) else encoded(image), "path": None} for image in images]
    features = {"info": {"features": {"label": {"names": names}}}}
    table = pa.table({"img": cells, "label": list(labels)}, metadata=names and {"huggingface": json.dumps(features)})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def shades(folder, train=24, test=6, seed=0):
    """Dark and light noise, in the Hub's layout."""
    random = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        labels = [index % 2 for index in range(count)]
        images = [(random.integers(100, size=(8, 8, 3)) + 150 * label).astype(np.uint8) for label in labels]
        write_parquet(folder / f"{split}-00000-of-00001.parquet", images, labels, ["dark", "light"])
    return folder


def noise(seed, size=(8, 8), light=0):
    return (np.random.default_rng(seed).integers(100, size=(*size, 3)) + 150 * light).astype(np.uint8)


def write_images(folder, files):
    """`files` maps relative paths to pixels or to bytes."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content) if isinstance(content, bytes) else Image.fromarray(content).save(path)
    return folder


def photos(folder, count=40, first=0, size=(20, 26)):
    """Dark and light noise, in class folders."""
    numbers = range(first, first + count)
    return write_images(folder, {f"{['dark', 'light'][n % 2]}/{n}.png": noise(n, size, n % 2) for n in numbers})


def load(source, **settings):
    return load_source(ImageSettings(**{"source": str(source), "image_size": 16} | settings))


def weights(out):
    return next(out.glob("runs/*/weights.safetensors")).read_bytes()


def records(out):
    return [json.loads(path.read_text()) for path in sorted(out.glob("runs/*/record.json"))]


def under_way(out):
    """Whether some run has a checkpoint and has not finished."""
    return any(out.glob("runs/*/checkpoint.safetensors"))


def descendants(pid, title=""):
    return [child for child in psutil.Process(pid).children(recursive=True) if title in _title(child)]


def _title(process):
    """Empty once the process has ended."""
    with suppress(psutil.Error):
        return " ".join(process.cmdline()) if process.is_running() else ""
    return ""


def kill_driver(driver):
    """kill -9. Ray's agents would idle for a minute, so they are ended here; all else must end by itself."""
    family = descendants(driver.pid)
    driver.kill()

    def all_ended():
        # Looked at again and again: an agent that is still starting has no title yet.
        titles = {process: _title(process) for process in family}
        for process, title in titles.items():
            if re.match(r"ray::\w+Agent", title):
                with suppress(psutil.Error):
                    process.kill()
        return not any(titles.values())

    wait_for(all_ended, 45)


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


def in_namespace(kind, setup):
    """A command prefix: a new mount or network namespace, prepared by a line of shell."""
    require("unshare")
    prefix = ["unshare", *(["--map-root-user"] if os.geteuid() else []), f"--{kind}"]
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs namespaces")
    return [*prefix, "sh", "-c", f'{setup} && exec "$@"', "sh"]


def content(source):
    """Each split as its (class, file name) pairs."""
    pairs = [(source.classes[label], Path(name).name) for label, name in zip(source.labels, source.names, strict=True)]
    return {split: sorted(pairs[at] for at in positions) for split, positions in source.splits.items()}


def scene(seed, side=16):
    """Smooth, like a photograph, and unlike that of any other seed."""
    coarse = np.random.default_rng([7, seed]).integers(256, size=(4, 4, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BILINEAR))


def awkward_photos(folder):
    """Tall, wide, transparent and 12-bit images, in class folders. A stored run was trained on these."""
    files = {}
    for n in range(24):
        pixels, name = noise(n, (10 + n % 3, 14 - n % 5), n % 2), f"{['dark', 'light'][n % 2]}/{n}.png"
        transparent = np.dstack([pixels, 255 * (pixels[..., 0] % 2)])
        files[name] = [pixels, transparent, 16 * pixels[..., 0].astype(np.uint16)][n % 3]
    return write_images(folder, files)


def overfull_tables(tables, folder):
    """Sets LaTeX tables, given by name, on a page of 5.5 by 9 inches. Returns the log of each that does not fit."""
    require("pdflatex")
    opening = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in \textheight=9in \begin{document}"
    pages = [f"\\typeout{{TABLE {name}}}\n{text}\n\\clearpage" for name, text in tables.items()]
    (folder / "all.tex").write_text("\n".join([opening, *pages, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    return [part for part in done.stdout.split("TABLE ") if "Overfull" in part]
