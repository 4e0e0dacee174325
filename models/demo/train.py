"""Trains the demo detector, and writes model.onnx and calib/ beside this script."""

from __future__ import annotations

import io
import random
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch
from shapes import CLASSES, draw_picture
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).parent
STRIDE = 8
# The network is all convolutions, so it can learn on smaller pictures than it is used on.
TRAINING_SIZE = 96
SIZE = 192
STEPS = 1600
BATCH = 16
CALIBRATION_PICTURES = 24

SUPPRESSION = f"""
detector (float[1, 3, {SIZE}, {SIZE}] image)
    => (float[found, 4] boxes, float[found] scores, int64[found] labels)
<int64[1] most = {{20}}, float[1] overlap = {{0.4}}, float[1] threshold = {{0.5}},
 int64[2] batch_and_box = {{0, 2}}, int64 class_column = {{1}}>
{{
  [nms] kept = NonMaxSuppression(all_boxes, all_scores, most, overlap, threshold)
  [box_indices] box_index = Gather<axis = 1>(kept, batch_and_box)
  [kept_boxes] boxes = GatherND(all_boxes, box_index)
  [kept_scores] scores = GatherND(all_scores, kept)
  [kept_labels] labels = Gather<axis = 1>(kept, class_column)
}}
"""


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def cell_centres(size: int) -> Tensor:
    """[cells, 2]: the x and y of each output cell, in pixels."""
    steps = (torch.arange(size // STRIDE) + 0.5) * STRIDE
    return torch.cartesian_prod(steps, steps).flip(1)


class Detector(nn.Module):
    """Each cell predicts a score for each class and its distances to a box's four sides."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 32))
        self.down = block(32, 48, 2)
        self.residual = nn.Sequential(block(48, 48), block(48, 48))
        self.classes = nn.Conv2d(48, len(CLASSES), 1)
        self.sides = nn.Conv2d(48, 4, 1)
        self.centres = cell_centres(SIZE).repeat(1, 2)

    def predict(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Logits as [batch, classes, cells], and distances in strides as [batch, cells, 4]."""
        features = self.down(self.stem(image))
        features = features + self.residual(features)
        return self.classes(features).flatten(2), self.sides(features).flatten(2).transpose(1, 2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits, sides = self.predict(image)
        return sides * STRIDE + self.centres, logits.sigmoid()


def draw_batch(rng: random.Random) -> tuple[Tensor, Tensor, Tensor]:
    """Images, and what predict() should give. A shape belongs to the cells near its middle."""
    centres = cell_centres(TRAINING_SIZE).numpy()
    images = np.zeros((BATCH, TRAINING_SIZE, TRAINING_SIZE, 3), np.float32)
    classes = np.zeros((BATCH, len(CLASSES), len(centres)), np.float32)
    sides = np.zeros((BATCH, len(centres), 4), np.float32)
    for index in range(BATCH):
        picture, shapes = draw_picture(rng, TRAINING_SIZE)
        images[index] = np.asarray(picture) / 255
        for label, *box in shapes:
            middle = (np.array(box[:2]) + box[2:]) / 2
            near = np.abs(centres - middle).max(axis=1) <= STRIDE
            classes[index, label, near] = 1
            sides[index, near] = (box - np.tile(centres[near], 2)) / STRIDE
    return torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(classes), torch.tensor(sides)


def train(detector: Detector, rng: random.Random) -> None:
    optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
    for step in range(STEPS):
        images, classes, sides = draw_batch(rng)
        logits, predicted = detector.predict(images)
        near = classes.amax(1) > 0
        loss = 20 * functional.binary_cross_entropy_with_logits(logits, classes)
        loss = loss + functional.l1_loss(predicted[near], sides[near])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if (step + 1) % 100 == 0:
            print(f"step {step + 1}: loss {loss.item():.3f}", flush=True)


def export(detector: Detector) -> onnx.ModelProto:
    file = io.BytesIO()
    names = {"input_names": ["image"], "output_names": ["all_boxes", "all_scores"]}
    example = (torch.zeros(1, 3, SIZE, SIZE),)
    torch.onnx.export(detector.eval(), example, file, opset_version=17, dynamo=False, **names)
    model = onnx.load_from_string(file.getvalue())
    tail = onnx.parser.parse_graph(SUPPRESSION)
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    del model.graph.output[:]
    model.graph.output.extend(tail.output)
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = random.Random(0)
    detector = Detector()
    train(detector, rng)
    onnx.save(export(detector), FOLDER / "model.onnx")
    (FOLDER / "calib").mkdir(exist_ok=True)
    for index in range(CALIBRATION_PICTURES):
        draw_picture(rng, SIZE)[0].save(FOLDER / "calib" / f"{index:02}.png", optimize=True)


if __name__ == "__main__":
    main()
