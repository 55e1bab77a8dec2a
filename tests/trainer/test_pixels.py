"""What becomes of an image file's pixels."""

import io
import struct
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import functional as vision

from bootvit import InputError
from bootvit.data.pixels import files
from bootvit.data.pixels.decoding import Decoding, Unreadable
from bootvit.data.pixels.files import decode
from bootvit.data.settings import ImageSettings
from bootvit.data.sources import load_source
from helpers import encoded, load, noise, photos, write_images

WHOLE = Decoding(whole=True)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


GREY = Image.new("RGB", (16, 16), (90, 90, 90))
KINDS = {
    **{kind: saved(GREY, kind) for kind in ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")},
    **{mode: saved(GREY.convert(mode), "PNG") for mode in ("L", "LA", "RGBA")},
    "HEIF": (Path(__file__).with_name("grey.heic")).read_bytes(),
    "palette": saved(GREY.quantize(), "PNG"),
    "CMYK": saved(GREY.convert("CMYK"), "JPEG"),
    **{f"16-bit {kind}": encoded(np.full((16, 16), 90 * 257, np.uint16), kind) for kind in ("PNG", "TIFF", "PPM")},
    "float": encoded(np.full((16, 16), 90 / 255, np.float32), "TIFF"),
}


def two_classes(folder, images, suffix="png"):
    return write_images(folder, {f"{'ab'[n > 0]}/{n}.{suffix}": image for n, image in enumerate(images)})


def test_every_kind_of_file_gives_the_same_pixels(tmp_path):
    source = load(two_classes(tmp_path, KINDS.values()), bits=16)
    assert len(source.pixels) == len(KINDS) and np.abs(source.pixels.astype(int) - 90).max() <= 1


def test_exif_rotation_is_applied():
    upright, exif = Image.fromarray(noise(0, (12, 8))), Image.Exif()
    exif[0x0112] = 6
    on_its_side = saved(upright.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    assert np.array_equal(decode(on_its_side, 8, WHOLE), decode(saved(upright, "PNG"), 8, WHOLE))


@given(st.integers(4, 90), st.integers(4, 90), st.integers(4, 40))
def test_both_squares_are_torchvisions(height, width, side):
    image = Image.fromarray(noise(0, (height, width)))
    assert np.array_equal(decode(saved(image, "PNG"), side, WHOLE), vision.resize(image, [side, side]))
    centre = np.asarray(vision.center_crop(vision.resize(image, side), side))
    assert np.abs(decode(saved(image, "PNG"), side, Decoding()).astype(int) - centre).max() <= 1


@pytest.mark.parametrize(("keys", "red"), [({}, 255), ({"fit": "centre"}, 0), ({"centre": 0.875}, 0)])
def test_an_edge_is_kept_unless_the_recipe_takes_the_centre(tmp_path, keys, red):
    wide = np.zeros((20, 64, 3), np.uint8)
    wide[:, :8, 0] = 255
    assert load(two_classes(tmp_path, [wide, wide]), **keys).pixels.max() == red
    given = load_source(ImageSettings(source="given", image_size=16, **keys), [(wide, 0), (wide, 1)])
    assert given.pixels.max() == red


def test_a_source_is_renamed_only_where_its_pixels_change(tmp_path):
    earliest = {"fit": "centre", "background": "white", "bits": 16, "stack": "first"}
    square, wide = photos(tmp_path / "square", 4, size=(9, 9)), photos(tmp_path / "wide", 4)
    write_images(square, {"dark/opaque.png": np.dstack([noise(9), np.full((8, 8), 255, np.uint8)])})
    assert load(square).fingerprint == load(square, **earliest).fingerprint
    assert load(wide).fingerprint != load(wide, **earliest).fingerprint


RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    "values",
    [
        *(np.round(RAMP * (2**bits - 1) / 255).astype(np.uint16) for bits in (8, 10, 12, 14, 16)),
        (29_000 + 4 * RAMP).astype(np.uint16),
        (8 * RAMP - 1000).astype(np.int32),
        (RAMP / 255).astype(np.float32),
        (RAMP / 2 - 20).astype(np.float32),
    ],
    ids=["8", "10", "12", "14", "16", "thermal", "signed", "unit floats", "other floats"],
)
def test_deep_images_keep_every_grey_level(tmp_path, values):
    source = load(two_classes(tmp_path, [values, values.T], "tif"))
    assert np.array_equal(source.pixels[0, ..., 1], RAMP)


def deep_colour_png(values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def deep_colour_tiff(values, deflate):
    strip = values.astype("<u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: values.shape[1], 257: len(values), 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3}
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in (tags | {279: len(strip)}).items()]
    return b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + struct.pack("<H", 8) + b"".join(entries) + bytes(4)


def test_twelve_bit_colour_keeps_every_level(tmp_path):
    expected = np.dstack([RAMP, RAMP.T, 255 - RAMP])
    values = np.round(expected * 4095 / 255)
    images = [deep_colour_png(values), deep_colour_tiff(values, False), deep_colour_tiff(values, True)]
    assert np.array_equal(load(two_classes(tmp_path, images)).pixels, [expected] * 3)


def test_the_scale_is_the_training_images_whatever_a_hot_pixel_says(tmp_path):
    bright, dim = np.tile(4 * RAMP, (7, 7)).astype(np.uint16), np.full((16, 16), 100, np.uint16)
    bright[0, 0] = 65535
    source = load(write_images(tmp_path, {"train/a/1.png": bright, "train/b/2.png": dim, "test/a/3.png": 20 * dim}))
    assert source.decoding.integers == (0, 1023) and source.pixels[[0, 2], 0, 0, 0].tolist() == [255, 25]
    with pytest.raises(Unreadable, match="far outside 0 to 1023"):
        decode(encoded(400 * dim), 8, source.decoding)


@pytest.mark.parametrize("shades", [(0, 255), (255, 255), (0, 128), (0, 128, 255)])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_shapes_of_any_shade_survive_transparency(tmp_path, shades, mode):
    icons = [Image.new("RGBA", (8, 8), (shade, shade, shade, 0)) for shade in shades]
    for icon, shade in zip(icons, shades, strict=True):
        icon.paste((shade, shade, shade, 255), (2, 2, 6, 6))
    icons = [icon.convert(mode) for icon in icons]
    from_files = load(two_classes(tmp_path, [saved(icon, "PNG") for icon in icons]))
    pixels = from_files.pixels.astype(int)
    assert (np.abs(pixels[:, 4, 4] - pixels[:, 0, 0]).max(1) > 100).all() and (pixels[:, 0] == pixels[0, 0]).all()
    assert np.array_equal(load_source(ImageSettings(), list(zip(icons, "abb", strict=False))).pixels, pixels)


def several(kind, *images):
    first, *rest = map(Image.fromarray, images)
    return saved(first, kind, save_all=True, append_images=rest)


def test_a_stack_is_refused_until_its_use_is_named(tmp_path):
    frames = [noise(n)[..., 0] for n in range(3)]
    two_classes(tmp_path, [several("TIFF", *frames)] * 3, "tif")
    with pytest.raises(InputError, match=r"0\.tif, like 2 more: it is a stack of 3 frames.*data\.stack"):
        load(tmp_path)
    expected = {"first": frames[0], "max": np.max(frames, 0), "mean": np.mean(frames, 0).round()}
    for stack, pixels in expected.items():
        assert np.array_equal(load(tmp_path, stack=stack).pixels[0, ..., 2], pixels)
    assert np.array_equal(load(tmp_path, stack="channels").pixels[0], np.dstack(frames))
    assert len({load(tmp_path, stack=stack).fingerprint for stack in expected}) == 3


def test_a_deep_stack_has_one_scale(tmp_path):
    frames = [np.full((8, 8), value, np.uint16) for value in (0, 4095, 819)]
    source = load(two_classes(tmp_path, [several("TIFF", *frames)] * 2, "tif"), stack="channels")
    assert source.pixels[0, 0, 0].tolist() == [0, 255, 51]


def test_a_preview_is_no_frame_and_an_animation_is_announced(tmp_path):
    images = [several("TIFF", noise(0), noise(1, (4, 4))), several("GIF", noise(2), noise(3))]
    (note,) = load(two_classes(tmp_path, images)).notes
    assert "first frame" in note and "1.png" in note and "0.png" not in note


def test_only_so_many_pixels_are_decoded_at_once(monkeypatch):
    monkeypatch.setattr(files, "_pixels_in_memory", files._Budget(3 * 64))
    monkeypatch.setattr("os.process_cpu_count", lambda: 32)
    inside, counts = set(), []

    def work(position):
        with files.opened(encoded(noise(0)), 8):
            inside.add(threading.get_ident())
            time.sleep(0.001)
            counts.append(len(inside))
            inside.remove(threading.get_ident())

    assert not any(files.each(work, range(128), [])) and max(counts) <= 3


def test_a_sound_file_is_not_blamed_when_memory_runs_out(tmp_path, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(Image.Image, "resize", out_of_memory)
    with pytest.raises(InputError, match=r"Memory ran out while decoding .*0\.png, which is no fault of the file"):
        load(photos(tmp_path, 2))
