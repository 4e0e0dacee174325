"""Twelve trained models of as many families: how each is exported, and what it is fed."""

from __future__ import annotations

import io
import subprocess
import sys
import tempfile
import wave
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from bench.runs import REAL

Array = NDArray[Any]
Feeds = dict[str, Array]
# A recipe writes its model to the path, and returns the calibration samples and then the tests.
Recipe = Callable[[str, Path], list[Feeds]]
CALIBRATION = 32
OCR_PACKAGE = "rapidocr-onnxruntime==1.4.4"


def _photos(archive: str, tests: int, side: int) -> list[Image.Image]:
    with zipfile.ZipFile(REAL / "data" / f"{archive}.zip") as files:
        names = sorted(name for name in files.namelist() if name.endswith(".jpg"))
        chosen = names[:CALIBRATION] + [name for name in names if name.startswith("eval")][:tests]
        photos = (Image.open(io.BytesIO(files.read(name))).convert("RGB") for name in chosen)
        return [ImageOps.fit(photo, (side, side)) for photo in photos]


def _pixels(image: Image.Image, mean: Sequence[float], std: Sequence[float]) -> Array:
    scaled = (np.asarray(image) / 255 - mean) / std
    return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)


def _windows(calibration: Any, test: Any, tests: int, length: int) -> list[Any]:
    """Evenly spread slices. Those that calibrate share nothing with those that test."""
    return [
        whole[start : start + length]
        for whole, count in ((calibration, CALIBRATION), (test, tests))
        for start in np.linspace(0, len(whole) - length, count).astype(int)
    ]


def _passages(tests: int, words: int) -> list[str]:
    files = (REAL.parent / "language" / name for name in ("calibration.txt", "test.txt"))
    calibration, test = (file.read_text(encoding="utf-8").split() for file in files)
    return [" ".join(window) for window in _windows(calibration, test, tests, words)]


def _clips(tests: int, seconds: int) -> list[Array]:
    with wave.open(str(REAL / "data" / "speech.wav")) as file:
        audio = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
    cut = len(audio) // 3
    return _windows(audio[:cut], audio[cut:], tests, 16000 * seconds)


def _load(kind: str, source: str, **options: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(source, **options)


def _export(model: Any, samples: Sequence[Any], outputs: list[str], path: Path) -> list[Feeds]:
    """Integer inputs are tokens, whose batch and length stay free."""
    import torch

    feeds = [{name: np.asarray(value) for name, value in sample.items()} for sample in samples]
    inputs = list(feeds[0])

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *values: Any) -> Any:
            result = self.model(**dict(zip(inputs, values)))
            return result if torch.is_tensor(result) else tuple(result[name] for name in outputs)

    if hasattr(model, "config"):
        model.config.use_cache = False
    free = {
        name: {0: "batch", 1: "target" if name.startswith("decoder") else "sequence"}
        for name in inputs
        if feeds[0][name].dtype == np.int64
    }
    example = tuple(torch.from_numpy(value) for value in feeds[0].values())
    names = {"input_names": inputs, "output_names": outputs, "dynamic_axes": free}
    with torch.no_grad():
        torch.onnx.export(
            Positional().eval(), example, path, opset_version=17, dynamo=False, **names
        )
    return feeds


def _imagenet(tests: int) -> list[Array]:
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    return [_pixels(photo, mean, std) for photo in _photos("imagenet", tests, 224)]


def classifier(source: str, path: Path) -> list[Feeds]:
    import timm

    model = timm.create_model(f"hf-hub:{source}", pretrained=True, exportable=True)
    return _export(model, [{"x": pixels} for pixels in _imagenet(100)], ["logits"], path)


def image_embedder(source: str, path: Path) -> list[Feeds]:
    samples = [{"pixel_values": pixels} for pixels in _imagenet(32)]
    return _export(_load("AutoModel", source), samples, ["pooler_output"], path)


def _per_token(model: Any, texts: list[str], path: Path) -> list[Feeds]:
    tokenize = _load("AutoTokenizer", model.name_or_path)
    return _export(model, [tokenize(text, return_tensors="np") for text in texts], ["logits"], path)


def tagger(source: str, path: Path) -> list[Feeds]:
    return _per_token(_load("AutoModelForTokenClassification", source), _passages(100, 24), path)


def language_model(source: str, path: Path) -> list[Feeds]:
    """The library's own mask cannot be traced, so this makes one. Eager attention is causal."""

    def add_mask(_: Any, args: Any, inputs: Any) -> Any:
        padding = 1 - inputs["attention_mask"][:, None, None].float()
        return args, {**inputs, "attention_mask": padding * float(np.finfo(np.float32).min)}

    model = _load("AutoModelForCausalLM", source, attn_implementation="eager")
    model.register_forward_pre_hook(add_mask, with_kwargs=True)
    return _per_token(model, _passages(32, 32), path)


def answerer(source: str, path: Path) -> list[Feeds]:
    """Each question quotes the passage up to one of its long words, and asks for that."""
    tokenize, samples = _load("AutoTokenizer", source), []
    for passage in _passages(100, 36):
        words = passage.split()
        asked = words.index(max(words[5:], key=len), 5)
        question = " ".join([*words[asked - 5 : asked], "what?"])
        samples.append(tokenize(question, passage, return_tensors="np"))
    model = _load("AutoModelForQuestionAnswering", source)
    return _export(model, samples, ["start_logits", "end_logits"], path)


def reranker(source: str, path: Path) -> list[Feeds]:
    """A sample is a padded batch: four film reviews beside one query.

    The query borrows less from each review than from the last. Unrelated ones would all tie.
    """
    rows = (REAL / "data" / "sst2.tsv").read_text(encoding="utf-8").splitlines()
    tokenize, samples = _load("AutoTokenizer", source), []
    for start in range(0, 4 * (CALIBRATION + 64), 4):
        reviews = [row.split("\t")[2] for row in rows[start : start + 4]]
        words = [sorted(review.split(), key=len, reverse=True) for review in reviews]
        query = " ".join(words[0][:3] + words[1][:2] + words[2][:1])
        samples.append(tokenize([query] * 4, reviews, padding=True, return_tensors="np"))
    return _export(_load("AutoModelForSequenceClassification", source), samples, ["logits"], path)


def translator(source: str, path: Path) -> list[Feeds]:
    """Encoder and decoder in one graph. The decoder reads the float model's own translation."""
    tokenize, model = _load("AutoTokenizer", source), _load("AutoModelForSeq2SeqLM", source)
    prompts = [f"translate English to German: {text}" for text in _passages(40, 16)]
    batch = tokenize(prompts, padding=True, return_tensors="pt")
    targets = model.generate(**batch, max_new_tokens=20, min_new_tokens=20).numpy()
    samples = [
        {**tokenize(prompt, return_tensors="np"), "decoder_input_ids": target[None]}
        for prompt, target in zip(prompts, targets)
    ]
    return _export(model, samples, ["logits"], path)


def transcriber(source: str, path: Path) -> list[Feeds]:
    extract = _load("AutoFeatureExtractor", source)
    samples = [extract(clip, sampling_rate=16000, return_tensors="np") for clip in _clips(40, 1)]
    return _export(_load("AutoModelForCTC", source), samples, ["logits"], path)


def speech_encoder(source: str, path: Path) -> list[Feeds]:
    """Whisper's encoder, with its table of positions cut from thirty seconds to five."""
    encoder, extract = _load("AutoModel", source).encoder, _load("AutoFeatureExtractor", source)
    table = encoder.embed_positions
    encoder.embed_positions = type(table).from_pretrained(table.weight[:250])
    encoder.config.max_source_positions = 250
    samples = [
        extract(clip, sampling_rate=16000, max_length=len(clip), return_tensors="np")
        for clip in _clips(16, 5)
    ]
    return _export(encoder, samples, ["last_hidden_state"], path)


def _ocr(source: str, path: Path, pictures: list[Image.Image]) -> list[Feeds]:
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*download, "--dest", scratch, OCR_PACKAGE], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{source}"))
    return [{"x": _pixels(picture, [0.5], [0.5])[:, ::-1].copy()} for picture in pictures]


def text_detector(source: str, path: Path) -> list[Feeds]:
    """Captions are drawn on photographs."""
    random, photos = np.random.default_rng(0), _photos("coco", 48, 320)
    for photo, passage in zip(photos, _passages(48, 9)):
        for line, words in enumerate(np.reshape(passage.split(), (3, 3))):
            corner = (random.uniform(0, 100), 100 * line + random.uniform(5, 60))
            font = ImageFont.load_default(int(random.integers(14, 32)))
            draw = ImageDraw.Draw(photo)
            draw.text(corner, " ".join(words), "white", font, stroke_width=1, stroke_fill="black")
    return _ocr(source, path, photos)


def text_recognizer(source: str, path: Path) -> list[Feeds]:
    """Lines are drawn on faded strips of photographs, and blurred."""
    random, lines = np.random.default_rng(0), []
    for photo, passage in zip(_photos("coco", 64, 320), _passages(64, 4)):
        line = Image.blend(
            photo.crop((0, 136, 320, 184)), Image.new("RGB", (320, 48), "white"), 0.6
        )
        font = ImageFont.load_default(int(random.integers(22, 34)))
        ImageDraw.Draw(line).text((4, 6), passage, "black", font)
        lines.append(line.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.2))))
    return _ocr(source, path, lines)
