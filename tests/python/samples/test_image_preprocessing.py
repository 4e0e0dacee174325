"""From a picture to a tensor: sizes, scales and Hugging Face's files, with Pillow as the judge."""

import json

import numpy as np
import pytest
from PIL import Image

from harness import make_model, onnxquant, save_model
from sample_probe import assert_samples, messages, samples_read

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
IMAGENET = {"image_mean": MEAN, "image_std": STD}
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


@pytest.fixture
def png(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    return tmp_path / "a.png"


def framed(scaled, frame=None, at=(0, 0), pad=(114, 114, 114), resample=BILINEAR):
    """Sizes and positions have the width first, as in Pillow."""
    canvas = Image.new("RGB", frame or scaled, pad)
    canvas.paste(PICTURE.resize(scaled, resample), at)
    return np.asarray(canvas)[None]


@pytest.mark.parametrize(
    "resample", [Image.Resampling(number) for number in range(6)], ids=lambda each: each.name
)
def test_stretching_gives_pillows_pixels(png, resample):
    for height, width in [(7, 11), (64, 64), (30, 13), (1, 1), (45, 50), (45, 75), (12, 20)]:
        read = samples_read(png, f"uint8[1,{height},{width},3]", "--interpolation", resample.name)
        assert_samples(read, [framed((width, height), resample=resample)])


@pytest.mark.parametrize(
    ("sides", "flags", "expected"),
    [
        ("H,W", "--size 7x11", framed((11, 7))),
        ("12,W", "", framed((20, 12))),
        ("H,W", "--size 12xW", framed((20, 12))),
        ("H,W", "--size Hx20", framed((20, 12))),
        ("20,20", "--resize crop", framed((33, 20), (20, 20), (-6, 0))),
        ("20,20", "--resize crop --align top-right", framed((33, 20), (20, 20), (-13, 0))),
        ("20,20", "--resize letterbox", framed((20, 12), (20, 20), (0, 4))),
        ("20,20", "--resize letterbox --align top-left --pad 0", framed((20, 12), (20, 20), pad=0)),
        (
            "20,20",
            "--resize letterbox --align bottom-left --pad 1,2,3",
            framed((20, 12), (20, 20), (0, 8), (1, 2, 3)),
        ),
        ("14,14", "--short-side 16", framed((26, 16), (14, 14), (-6, -1))),
        ("20,20", "--short-side 16", framed((26, 16), (20, 20), (-3, 2))),
        ("H,W", "--short-side 16", framed((26, 16))),
        ("H,W", "--short-side 24 --long-side 35", framed((35, 21))),
        ("H,W", "--long-side 40", framed((40, 24))),
        ("H,W", "--size-multiple 16", framed((48, 32))),
        ("H,W", "--size 12xW --size-multiple 7", framed((21, 12))),
        ("H,W", "--size-multiple 16 --resize crop", framed((50, 30), (48, 16), (-1, -7))),
        ("H,W", "--size-multiple 16 --resize letterbox", framed((50, 30), (64, 32), (7, 1))),
    ],
)
def test_flags_give_the_size(png, sides, flags, expected):
    assert_samples(samples_read(png, f"uint8[1,{sides},3]", *flags.split()), [expected])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--normalize 0-1", PIXELS / 255),
        ("--normalize 0-255", PIXELS),
        ("--normalize signed", PIXELS / 127.5 - 1),
        ("--normalize imagenet", (PIXELS / 255 - MEAN) / STD),
        ("--normalize imagenet --bgr", ((PIXELS / 255 - MEAN) / STD)[..., ::-1]),
        ("--mean 0.4,0.5,0.6 --std 0.25 --bgr", (PIXELS[..., ::-1] / 255 - [0.4, 0.5, 0.6]) * 4),
        ("--normalize 0-255 --mean 104,117,123 --std 2", (PIXELS - [104.0, 117, 123]) / 2),
    ],
)
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_flags_give_the_numbers(png, flags, expected, kind, dtype):
    (got,) = samples_read(png, f"{kind}[N,3,30,50]", *flags.split())
    assert got.dtype == dtype
    np.testing.assert_allclose(got, expected.transpose(2, 0, 1)[None], 0, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "add --normalize 0-1"),
        ("--bgr --size 8x8", "say how pixels become numbers"),
        ("--mean 123.7 --std 58.4", "Add --normalize 0-255"),
        ("--std 255", "Add --normalize 0-255"),
        ("--normalize imagenet --mean 0.5", "leave out either"),
        ("--normalize 0-1 --pad 0", "Add --resize letterbox"),
        ("--pad 0,0,256", "from 0 to 255"),
    ],
)
def test_a_scale_is_never_guessed(png, flags, words):
    assert words in messages(png, "float[1,3,8,8]", *flags.split(), status=2)


@pytest.mark.parametrize("command", ["static", "calibrate", "compare", "run"])
def test_a_shape_error_suggests_a_size(png, tmp_path, command):
    graph = "g (float[1,3,H,W] x) => (float[1,4] y) { f = Flatten(x)  y = MatMul(f, w) }"
    model = save_model(make_model(graph, w=np.ones((192, 4))), tmp_path)
    data = "--calib" if command in ("static", "calibrate") else "--data"
    last = model if command == "compare" else tmp_path / "out"
    done = onnxquant(command, data, png, "--normalize=0-1", model, last, status=1)
    assert "give --size" in done.stderr


def preprocessor(folder, kind, **keys):
    """As an editor on Windows leaves it."""
    keys = {**IMAGENET, **keys, **({"image_processor_type": kind} if kind else {})}
    text = json.dumps(keys, indent=2).replace("\n", "\r\n")
    (folder / "config.json").write_bytes(text.encode("utf-8-sig"))
    return f"--preprocessor={folder / 'config.json'}"


@pytest.mark.parametrize(
    ("kind", "keys", "pixels"),
    [
        (None, {"size": 16}, framed((16, 16))),
        ("ViTImageProcessorFast", {"size": {"height": 8, "width": 9}}, framed((9, 8))),
        ("ViTImageProcessor", {"size": 16, "do_resize": False}, PIXELS[None]),
        (
            None,
            {"feature_extractor_type": "CLIPFeatureExtractor", "size": 16, "crop_size": 16},
            framed((26, 16), (16, 16), (-5, 0), resample=BICUBIC),
        ),
        (
            "DeiTImageProcessor",
            {"size": 16, "crop_size": 14},
            framed((16, 16), (14, 14), (-1, -1), resample=BICUBIC),
        ),
        ("ConvNextImageProcessor", {"size": 14}, framed((26, 16), (14, 14), (-6, -1))),
        ("ConvNextImageProcessor", {"size": 384, "crop_pct": 0.9}, framed((384, 384))),
        (
            "DetrImageProcessor",
            {"size": {"shortest_edge": 24, "longest_edge": 35}, "do_pad": True, "pad_size": None},
            framed((35, 21)),
        ),
        ("DetrImageProcessor", {"size": 24, "max_size": 35}, framed((35, 21))),
        (
            "DPTImageProcessor",
            {"size": 42, "keep_aspect_ratio": True, "ensure_multiple_of": 14, "resample": 2},
            framed((42, 28)),
        ),
    ],
)
def test_a_preprocessor_file_is_followed(png, tmp_path, kind, keys, pixels):
    (got,) = samples_read(png, "float[1,H,W,3]", preprocessor(tmp_path, kind, **keys))
    np.testing.assert_allclose(got, (pixels / 255 - MEAN) / STD, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        ("ViTImageProcessor", {"do_normalize": False}, PIXELS / 255),
        ("ViTImageProcessor", {"do_rescale": False, "image_mean": 9, "image_std": 1}, PIXELS - 9.0),
        ("RTDetrImageProcessor", {"rescale_factor": 0.5}, PIXELS / 2),
        ("MobileViTImageProcessor", {"do_center_crop": False}, PIXELS[..., ::-1] / 255),
    ],
)
def test_a_preprocessors_switches_give_the_numbers(png, tmp_path, kind, keys, expected):
    flag = preprocessor(tmp_path, kind, do_resize=False, **keys)
    np.testing.assert_allclose(samples_read(png, "float[1,H,W,3]", flag)[0][0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "keys", "words"),
    [
        ("SamImageProcessor", {"size": 8, "do_pad": True}, "'do_pad'"),
        ("ViTImageProcessor", {"size": {"max_height": 8, "max_width": 8}}, "'max_height'"),
        ("NewImageProcessor", {"size": 8, "do_center_crop": True}, "a square or the short side"),
        ("LevitImageProcessor", {"size": 8}, "'LevitImageProcessor'"),
        ("ViTImageProcessor", {"size": 8, "image_mean": None}, "'image_mean' must be given"),
        ("ViTImageProcessor", {"size": 8, "resample": "best"}, "'resample' must be a number"),
        ("ViTImageProcessor", {"size": 9}, "makes pictures of 9x9"),
        ("DetrImageProcessor", {"size": 8}, "Add --resize"),
    ],
)
def test_what_a_preprocessor_asks_in_vain_is_named(png, tmp_path, kind, keys, words):
    assert words in messages(png, "float[1,8,8,3]", preprocessor(tmp_path, kind, **keys))


def test_flags_replace_a_preprocessors_sizes(png, tmp_path):
    flag = preprocessor(tmp_path, "DetrImageProcessor", size=800, resample=3)
    (got,) = samples_read(png, "float[1,8,8,3]", flag, "--resize=stretch")
    expected = (framed((8, 8), resample=BICUBIC) / 255 - MEAN) / STD
    np.testing.assert_allclose(got, expected, atol=1e-6)
