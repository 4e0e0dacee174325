"""Draws the demo's pictures: circles, squares and triangles on a cluttered gradient."""

from __future__ import annotations

import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

CLASSES = ("circle", "square", "triangle")


class Shape(NamedTuple):
    label: int
    left: int
    top: int
    right: int
    bottom: int


def draw_picture(rng: random.Random, size: int) -> tuple[Image.Image, list[Shape]]:
    """A square RGB picture, and the shapes in it, which do not overlap."""
    gradient = Image.linear_gradient("L").resize((size, size)).rotate(90 * rng.randrange(4))
    picture = ImageOps.colorize(gradient, _colour(rng, 0, 110), _colour(rng, 0, 110))
    canvas = ImageDraw.Draw(picture)
    for _ in range(size // 24):
        ends = [rng.randrange(size) for _ in range(4)]
        canvas.line(ends, _colour(rng, 0, 255), width=rng.randint(1, 2))
    shapes: list[Shape] = []
    for _ in range(size // 24):
        side = rng.randint(16, 40)
        left, top = rng.randrange(size - side), rng.randrange(size - side)
        shape = Shape(rng.randrange(len(CLASSES)), left, top, left + side, top + side)
        if not any(_touch(shape, other) for other in shapes):
            _draw_shape(canvas, shape, _colour(rng, 120, 255))
            shapes.append(shape)
    return picture, shapes


def _colour(rng: random.Random, low: int, high: int) -> tuple[int, int, int]:
    return rng.randint(low, high), rng.randint(low, high), rng.randint(low, high)


def _touch(a: Shape, b: Shape) -> bool:
    return a.left <= b.right and b.left <= a.right and a.top <= b.bottom and b.top <= a.bottom


def _draw_shape(canvas: ImageDraw.ImageDraw, shape: Shape, colour: tuple[int, int, int]) -> None:
    left, top, right, bottom = shape.left, shape.top, shape.right - 1, shape.bottom - 1
    if CLASSES[shape.label] == "circle":
        canvas.ellipse((left, top, right, bottom), colour)
    elif CLASSES[shape.label] == "square":
        canvas.rectangle((left, top, right, bottom), colour)
    else:
        canvas.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
