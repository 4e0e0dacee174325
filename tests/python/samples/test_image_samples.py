"""Picture files, with Pillow as the judge."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import ROOT, onnxquant
from sample_probe import assert_samples, messages, quick_refusal, samples_read

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 50, 4), np.uint8)
PICTURE = Image.fromarray(PIXELS[..., :3])
PLAIN = "--normalize=0-1"


def as_batch(picture):
    return np.atleast_3d(np.asarray(picture))[None]


@pytest.fixture
def png(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    return tmp_path / "a.png"


def png_bytes(width, height, depth, colour, rows, interlace=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND")


def test_every_colour_mode_decodes_as_in_pillow(tmp_path):
    with_alpha = Image.fromarray(PIXELS)
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        with_alpha.convert(mode).save(tmp_path / f"{mode}.png")
    PICTURE.quantize(4).save(tmp_path / "bits.png", bits=2, transparency=1)
    for mode in ["L", "RGB", "CMYK"]:
        Image.frombytes("CMYK", (50, 30), PIXELS).convert(mode).save(tmp_path / f"{mode}.jpg")
    PICTURE.save(tmp_path / "progressive.jpeg", progressive=True, subsampling=0)
    PICTURE.save(tmp_path / "misnamed.jpg", format="PNG")
    deep = (PIXELS[..., :3].astype(np.uint16) * 256 + 200).astype(">u2")
    (tmp_path / "deep.png").write_bytes(png_bytes(50, 30, 16, 2, deep))
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, dy, dx in passes for row in PIXELS[y::dy, x::dx]]
    (tmp_path / "interlaced.png").write_bytes(png_bytes(50, 30, 8, 6, rows, interlace=1))

    files = sorted(tmp_path.iterdir())
    for channels, mode in [(3, "RGB"), (1, "L")]:
        read = samples_read(tmp_path, f"uint8[1,H,W,{channels}]")
        assert len(read) == len(files)
        for got, file in zip(read, files):
            want = as_batch(Image.open(file).convert("RGBA").convert(mode))
            assert np.abs(got.astype(int) - want).max() <= (file.suffix != ".png"), file.name


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_grey_is_scaled_where_pillow_would_clip(tmp_path, name):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / name)
    assert_samples(samples_read(tmp_path, "uint8[1,H,W,1]"), [PIXELS[None, ..., :1]])


@pytest.mark.parametrize(("suffix", "endian"), [("png", "<"), ("jpg", ">"), ("webp", "<")])
def test_exif_turns_pictures_upright(tmp_path, suffix, endian):
    for orientation in range(1, 10):
        exif = Image.Exif()
        exif.endian = endian
        exif[0x112] = orientation
        PICTURE.save(tmp_path / f"{orientation}.{suffix}", exif=exif)
    files = sorted(tmp_path.iterdir())
    for got, file in zip(samples_read(tmp_path, "uint8[1,H,W,3]"), files, strict=True):
        np.testing.assert_allclose(got, as_batch(ImageOps.exif_transpose(Image.open(file))), atol=1)


def test_exif_after_a_pngs_pixels_counts_too(tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = 6
    PICTURE.save(file, "PNG", exif=exif)
    data = file.getvalue()
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    (tmp_path / "a.png").write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    assert_samples(
        samples_read(tmp_path, "uint8[1,H,W,3]"), [as_batch(PICTURE.rotate(-90, expand=True))]
    )


def test_a_tiffs_own_orientation_is_exifs(tmp_path):
    turns = [None, "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270"]
    turns += ["TRANSVERSE", "ROTATE_90"]
    for orientation in range(1, 9):
        PICTURE.save(tmp_path / f"{orientation}.tif", tiffinfo={0x112: orientation})
    upright = [PICTURE.transpose(Image.Transpose[turn]) if turn else PICTURE for turn in turns]
    assert_samples(samples_read(tmp_path, "uint8[1,H,W,3]"), list(map(as_batch, upright)))


def bmp_bytes(bits, pixels, compression=0, extra=b"", size=(50, 30), header=40):
    """`extra` follows the first 40 bytes of the header: masks, the header's rest, a palette."""
    info = struct.pack("<IiiHHI20x", header, *size, 1, bits, compression) + extra
    start = 14 + len(info)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + info + pixels


def save_rare_bmps(folder):
    """The kinds that Pillow reads but does not write."""
    noise, palette = PIXELS.tobytes(), PIXELS.tobytes()[:1024]
    runs = (b"\x2a\x35" + b"\0\x08" + noise[:8] + b"\0\0") * 30 + b"\0\1"
    nibbles = (b"\x2a\x35" + b"\0\x08" + noise[:4] + b"\0\0") * 30 + b"\0\1"
    masks = struct.pack("<4I", 0xFF000000, 0xFF0000, 0xFF00, 0xFF).ljust(84, b"\0")
    files = {
        "top-down": bmp_bytes(32, noise, size=(50, -30)),
        "padded": bmp_bytes(24, noise[: 152 * 30 + 2]),
        "four-bits": bmp_bytes(4, noise[: 28 * 30], extra=palette[:64]),
        "two-colours": bmp_bytes(1, noise[: 8 * 30], extra=palette[:8]),
        "555": bmp_bytes(16, noise[:3000]),
        "565": bmp_bytes(16, noise[:3000], 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        "masks": bmp_bytes(32, noise, 3, masks, header=124),
        "runs": bmp_bytes(8, runs, 1, palette),
        "runs-of-four-bits": bmp_bytes(4, nibbles, 2, palette[:64]),
    }
    for name, data in files.items():
        (folder / f"{name}.bmp").write_bytes(data)


def test_webp_bmp_and_tiff_decode_as_in_pillow(tmp_path):
    with_alpha = Image.fromarray(PIXELS)
    for mode in ["1", "L", "P", "RGB", "RGBA"]:
        with_alpha.convert(mode).save(tmp_path / f"{mode}.bmp")
    save_rare_bmps(tmp_path)
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"]:
        with_alpha.convert(mode).save(tmp_path / f"{mode}.tif")
    for compression in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        PICTURE.save(tmp_path / f"{compression}.TIFF", compression=compression)
    PICTURE.save(tmp_path / "lossy.webp")
    with_alpha.save(tmp_path / "alpha.webp", lossless=True)
    for name in ["pages.tif", "frames.webp"]:
        PICTURE.save(tmp_path / name, save_all=True, append_images=[PICTURE.rotate(9)])

    files = sorted(tmp_path.iterdir(), key=lambda file: file.name)
    for got, file in zip(samples_read(tmp_path, "uint8[1,H,W,3]"), files, strict=True):
        want = as_batch(Image.open(file).convert("RGB"))
        assert np.abs(got.astype(int) - want).max() <= (file.stem in ("CMYK", "jpeg")), file.name


def test_a_tiff_of_floats_is_no_picture(tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.float32)).save(tmp_path / "a.tif")
    assert "holds floats" in messages(tmp_path, "uint8[1,H,W,1]")


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ("[3,H,W]", (3, 30, 50)),
        ("[H,W,3]", (30, 50, 3)),
        ("[N,28,28]", (1, 28, 28)),
        ("[4,1,8,8]", (4, 1, 8, 8)),
        ("[N,C,H,W]", (1, 3, 30, 50)),
        ("[N,H,W,channels]", (1, 30, 50, 3)),
    ],
)
def test_the_layout_comes_from_the_model(png, declared, shape):
    assert [sample.shape for sample in samples_read(png, f"float{declared}", PLAIN)] == [shape]


def test_a_folder_as_people_leave_it(tmp_path):
    used = ["Café au lait/a 1.PNG", "Café au lait/b.JPEG", "dogs/deep/c.png"]
    for name in [*used, ".thumbnails/d.png", "e.gif"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        PICTURE.rotate(len(name)).save(tmp_path / name)
    for name in [".DS_Store", "dogs/._c.png", "Thumbs.db", "labels.txt", "labels.npy"]:
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "dogs" / "loop").symlink_to(tmp_path)
    assert len(samples_read(tmp_path, "uint8[1,3,8,8]")) == 3
    model = ROOT / "models" / "demo" / "model.onnx"
    done = onnxquant(
        "static", "--effort", "fast", PLAIN, "--calib", tmp_path, model, tmp_path / "out.onnx"
    )
    assert "e.gif" in done.stderr
    assert "3 files used, 7 skipped" in done.stdout


@pytest.mark.parametrize(
    ("inputs", "flags", "words"),
    [
        ("float[1,12]", [], "rank 3 or 4"),
        ("float[1,5,8,8]", [], "no axis of 1 or 3 channels"),
        ("float[1,3,8,3]", [], "cannot tell which axis"),
        ("int64[1,3,8,8]", [], "floats or uint8"),
        ("uint8[1,3,8,8]", ["--mean", "0.5"], "do not apply"),
        ("float[1,1,8,8]", ["--std", "1,2,3"], "deviation has 3 values"),
        ("float[1,3,8,9]", ["--size", "9x8"], "The height comes first"),
        ("float[1,3,H,W]", ["--size", "60000x60000"], "200 megapixels"),
        ({"x": "float[1,3,8,8]", "y": "float[1]"}, [], "2 inputs"),
    ],
)
def test_what_an_image_cannot_feed_is_explained(png, inputs, flags, words):
    assert words in messages(png, inputs, *flags)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "cut.webp", "cut.bmp", "cut.tif"])
@pytest.mark.parametrize("kept", [0, 40, 700])
def test_a_truncated_image_is_named(tmp_path, name, kept):
    PICTURE.save(tmp_path / name, quality=95)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    assert name in messages(tmp_path, "uint8[1,3,8,8]")


def test_bombs_are_refused_from_their_headers(tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(60000, 60000, 8, 2, []))
    PICTURE.save(tmp_path / "a.jpg")
    sizes = [struct.pack(">BHH", 8, *size) for size in [(30, 50), (60000, 60000)]]
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes().replace(*sizes, 1))
    (tmp_path / "a.bmp").write_bytes(bmp_bytes(24, b"", size=(60000, 60000)))
    for file in tmp_path.iterdir():
        assert "over the limit of 200 megapixels" in quick_refusal(file, "uint8[1,3,8,8]")
