"""What each output is taken for, and the estimated agreement against what ONNX Runtime counts."""

import json

import numpy as np
import pytest
from onnx import compose, numpy_helper

from harness import make_model, onnxquant, run_ort, save_model, save_samples

WIDTH = 24


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


def noise_samples(*shape, count=32):
    return [{"x": x} for x in normal(count, *shape, seed=1)]


def smooth_pictures(count=8):
    coarse = normal(count, 1, WIDTH, 3, 3, seed=1)
    return [{"x": x} for x in coarse.repeat(12, axis=3).repeat(12, axis=4)]


def damaged(model, amount, name="w"):
    """A stand-in for any tool's quantized model: one weight is off by a known amount."""
    copy = type(model)()
    copy.CopyFrom(model)
    (tensor,) = (t for t in copy.graph.initializer if t.name == name)
    weight = numpy_helper.to_array(tensor)
    change = normal(*weight.shape, seed=7, scale=amount) * weight.std(axis=0)
    tensor.CopyFrom(numpy_helper.from_array(weight + change, name))
    return copy


@pytest.fixture
def judge(tmp_path_factory):
    def run(model, other, samples, *flags, status=0):
        folder = tmp_path_factory.mktemp("judge")
        paths = save_model(model, folder), save_model(other, folder, "other.onnx")
        data, report = save_samples(samples, folder), folder / "report.json"
        done = onnxquant(
            "compare", "--data", data, "--report", report, *flags, *paths, status=status
        )
        found = json.loads(report.read_text()) if report.exists() else {}
        return {**found, **found.get("verification", {}), "text": done.stdout + done.stderr}

    return run


def linear(tail, width, shape=f"1, {WIDTH}", outputs="float[] y", **more):
    text = f"g (float[{shape}] x) => ({outputs}) {{ z = MatMul(x, w) {tail} }}"
    return make_model(text, **{"w": normal(WIDTH, width), **more})


def pointwise(tail, channels, scale=1.0, **more):
    text = f"g (float[1, {WIDTH}, 36, 36] x) => (float[] y) {{ z = Conv(x, w) {tail} }}"
    return make_model(text, w=normal(channels, WIDTH, 1, 1, scale=scale), **more)


def same_choice(model, other, samples):
    pairs = zip(run_ort(model, samples), run_ort(other, samples))
    return 100 * np.mean([a["y"].argmax(-1) == b["y"].argmax(-1) for a, b in pairs])


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (linear("y = Identity(z)", 10), "class"),
        (linear("y = Softmax(z)", 128), "class"),
        (linear("y = Sigmoid(z)", 1), "class"),
        (linear("y = Identity(z)", 128), "cosine"),
        (linear("y = LpNormalization(z)", 20), "cosine"),
        (linear("y = Add(z, places)", 4, places=[100.0, 200, 300, 400]), "sqnr"),
        (linear("y = Identity(z)", 1), "sqnr"),
        (linear("y = Identity(z)", WIDTH), "sqnr"),
        (linear("y = Identity(z)", 9, w=normal(WIDTH, 1) + normal(WIDTH, 9, scale=0.1)), "sqnr"),
        (linear("y = ArgMax <axis = 1> (z)", 128, outputs="int64[] y"), "class"),
    ],
)
def test_a_vector_is_known_by_its_maker_and_its_values(model, metric, judge):
    assert judge(model, model, noise_samples(1, WIDTH))["metric"] == metric


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (pointwise("y = Identity(z)", 6), "mask"),
        (pointwise("y = Softmax <axis = 1> (z)", 2), "mask"),
        (pointwise("y = Sigmoid(z)", 1, scale=3), "mask"),
        (pointwise("y = Identity(z)", 1, scale=3), "mask"),
        (pointwise("on = Greater(z, level) y = Cast <to = 1> (on)", 1, level=0.5), "mask"),
        (pointwise("y = Sigmoid(z)", 1, scale=0.1), "sqnr"),
        (pointwise("y = Relu(z)", 3), "sqnr"),
    ],
)
def test_a_map_is_a_mask_only_if_it_decides(model, metric, judge):
    report = judge(model, model, smooth_pictures(4))
    assert (report["metric"], report["agreement"], report["verdict"]) == (metric, 100, "good")


@pytest.mark.parametrize("tail", ["y = Identity(z)", "y = Softmax(z)"])
@pytest.mark.parametrize(("amount", "verdict"), [(0.01, "good"), (0.25, "poor")])
def test_few_samples_estimate_the_flips_of_many(tail, amount, verdict, judge):
    model = linear(tail, 10, shape=f"N, {WIDTH}", w=normal(WIDTH, 10, scale=0.4))
    other = damaged(model, amount)
    flips = 100 - same_choice(model, other, noise_samples(20000, WIDTH, count=1))
    report = judge(model, other, noise_samples(1, WIDTH))
    assert flips / 2 < 100 - report["agreement"] < flips * 2
    assert abs(100 - flips - report["agreement"]) < 3 * report["uncertainty"]
    assert report["verdict"] == verdict
    assert report["text"].startswith(f"verdict   {verdict}: ")


def test_a_few_near_ties_are_bad_luck_and_clear_flips_are_damage(judge):
    model = linear("y = Softmax(z)", 2, shape="1, 2", w=np.eye(2))
    leads = np.linspace(1, 9, 32) * np.resize([1, -1], 32)

    def verdict(first_leads, other):
        samples = [{"x": np.float32([[lead, 0]])} for lead in [*first_leads, *leads[4:]]]
        assert same_choice(model, other, samples) == 87.5
        return judge(model, other, samples)["verdict"]

    shifted = linear("s = Add(z, b) y = Softmax(s)", 2, shape="1, 2", w=np.eye(2), b=[0, 0.05])
    assert verdict([0.01] * 4, shifted) == "good"
    wraps = "big = Greater(z, top) n = Neg(z) s = Where(big, n, z) y = Softmax(s)"
    assert verdict([12] * 4, linear(wraps, 2, shape="1, 2", w=np.eye(2), top=10.0)) == "poor"


def test_tokens_are_counted_with_their_kl_and_a_cache_is_not_judged(judge):
    model = make_model(
        f"""g (int64[1, T] ids, float[1, P, {WIDTH}] a) => (float[] y, float[] b) {{
          x = Gather(table, ids)
          z = MatMul(x, w)
          y = Add(z, offset)
          key = MatMul(x, k)
          b = Concat <axis = 1> (a, key)
        }}""",
        table=normal(64, WIDTH, seed=2),
        w=normal(WIDTH, 64),
        k=normal(WIDTH, WIDTH),
        offset=-500.0,
    )
    ids = np.random.default_rng(0).integers(0, 64, (8, 1, 200))
    samples = [{"ids": each, "a": normal(1, 2, WIDTH)} for each in ids]
    other = damaged(damaged(model, 0.3), 2, "k")
    report = judge(model, other, samples)
    p, q = (np.float64([o["y"] + 500 for o in run_ort(m, samples)]) for m in (model, other))
    p, q = (logits - np.log(np.exp(logits).sum(-1, keepdims=True)) for logits in (p, q))
    assert [task["metric"] for task in report["tasks"]] == ["token"]
    assert report["kl"] == pytest.approx((np.exp(p) * (p - q)).sum(-1).mean(), rel=0.01)
    assert report["agreement"] == pytest.approx(same_choice(model, other, samples), abs=2)
    assert report["verdict"] == "poor"
    assert report["outputs"][0]["sqnr_db"] > 40


@pytest.mark.parametrize("tail", ["y = Identity(z)", "y = Softmax(z)"])
def test_a_transcript_agrees_by_what_is_not_blank(tail, judge):
    model = linear(tail, WIDTH, shape=f"1, 400, {WIDTH}", w=np.eye(WIDTH))
    other = linear(tail, WIDTH, shape=f"1, 400, {WIDTH}", w=np.diag([1] * 19 + [0.0] * 5))
    letters = np.random.default_rng(0).integers(0, WIDTH, (4, 1, 400)) * (np.arange(400) % 10 == 0)
    frames = 9 * np.eye(WIDTH, dtype=np.float32)[letters] + normal(4, 1, 400, WIDTH, scale=0.1)
    frames[..., 1] -= 12
    samples = [{"x": x} for x in frames]
    assert same_choice(model, other, samples) > 97
    report = judge(model, other, samples)
    assert (report["metric"], report["verdict"]) == ("token", "poor")


def test_a_second_result_is_no_state_for_having_an_inputs_shape(judge):
    model = make_model(
        f"""g (float[1, {WIDTH}] x, float[1, {WIDTH}] u) => (float[] y, float[] v) {{
          y = MatMul(x, k) v = MatMul(u, w) }}""",
        k=normal(WIDTH, WIDTH),
        w=normal(WIDTH, WIDTH),
    )
    samples = [{**each, "u": -each["x"]} for each in noise_samples(1, WIDTH)]
    assert judge(model, damaged(model, 1), samples)["verdict"] == "poor"


def test_a_mask_agrees_by_its_foreground(judge):
    model = pointwise("s = Sub(z, level) y = Sigmoid(s)", 1, scale=3, level=20.0)
    other = pointwise("s = Sub(z, level) y = Sigmoid(s)", 1, scale=3, level=22.0)
    samples = noise_samples(1, WIDTH, 36, 36, count=8)
    a, b = (np.array([o["y"] > 0.5 for o in run_ort(m, samples)]) for m in (model, other))
    assert (a == b).mean() > 0.97
    dice = 200 * (a & b).sum() / (a.sum() + b.sum())
    assert judge(model, other, samples)["agreement"] == pytest.approx(dice, abs=1.5)


def test_embeddings_agree_by_their_cosine(judge):
    model, samples = linear("y = LpNormalization(z)", 48), noise_samples(1, WIDTH)
    other = damaged(model, 0.3)
    pairs = zip(run_ort(model, samples), run_ort(other, samples))
    cosines = [100 * (a["y"] * b["y"]).sum() for a, b in pairs]
    report = judge(model, other, samples)
    assert report["agreement"] == pytest.approx(np.mean(cosines), abs=0.01)
    assert report["worst_agreement"] == pytest.approx(min(cosines), abs=0.01)
    assert report["worst_sample"].endswith(f"{np.argmin(cosines):03}.npz")


def test_one_huge_sample_does_not_hide_the_damage_to_the_others(judge):
    model = pointwise("s = Add(z, b) y = Relu(s)", 3, b=0.0)
    other = pointwise("s = Add(z, b) y = Relu(s)", 3, b=3.0)
    samples = smooth_pictures()
    samples[3]["x"] = samples[3]["x"] * 1000
    report = judge(model, other, samples)
    assert report["worst_sqnr_db"] > 40
    assert (report["verdict"], report["typical_agreement"] < 70) == ("poor", True)


def test_the_flat_part_of_a_heat_map_earns_no_agreement(judge):
    model = pointwise("s = Sub(z, b) y = Clip(s, low, high)", 3, b=8.0, low=0.0, high=4.0)
    other = pointwise("s = Sub(z, b) y = Clip(s, low, high)", 3, b=8.3, low=0.0, high=4.0)
    samples = noise_samples(1, WIDTH, 36, 36, count=4)
    a, b = (np.array([o["y"] for o in run_ort(m, samples)]) for m in (model, other))
    assert (abs(a - b) < 0.2).mean() > 0.95
    assert judge(model, other, samples)["agreement"] < 50


def test_a_small_part_of_a_concatenation_is_judged_apart(judge):
    tail = "large = MatMul(x, k) both = Concat <axis = 2> (large, z) y = Transpose(both)"
    model = linear(tail, 3, shape=f"1, 100, {WIDTH}", k=normal(WIDTH, 9, scale=1000))
    report = judge(model, damaged(model, 0.5), noise_samples(1, 100, WIDTH, count=4))
    assert report["worst_sqnr_db"] > 50
    assert [task["subject"] for task in report["tasks"]] == ["'y'[9:12]", "'y'[0:9]"]
    assert report["verdict"] == "poor"


ANCHORS, CLASSES = 420, 3
OBJECTNESS = """best = ReduceMax <axes = [2]> (logits) lag = Sub(logits, best)
    sure = Add(lag, nine) split = Concat <axis = 2> (best, sure)"""
SUPPRESSION = """by_class = Transpose <perm = [0, 2, 1]> (scores)
    kept = NonMaxSuppression(corners, by_class, most, half, faint)
    labels = Gather <axis = 1> (kept, one)
    places = Gather <axis = 1> (kept, two)
    found = Gather <axis = 1> (corners, places)
    confidences = GatherND(by_class, kept)"""
HEADS = {
    "joined": (
        "float[] y",
        "rows = Concat <axis = 2> (boxes, scores) y = Transpose <perm = [0, 2, 1]> (rows)",
    ),
    "encoded": ("float[] y", "y = Concat <axis = 2> (offsets, scores)"),
    "apart": ("float[] scores, float[] corners", ""),
    "logits": ("float[] logits, float[] boxes", ""),
    "no object": (
        "float[] with_none, float[] boxes",
        "with_none = Concat <axis = 2> (logits, zeros)",
    ),
    "objectness": (
        "float[] y",
        f"{OBJECTNESS} s = Sigmoid(split) y = Concat <axis = 2> (boxes, s)",
    ),
    "three anchors": (
        "float[] y",
        f"""{OBJECTNESS} rows = Concat <axis = 2> (offsets, split)
        cells = Reshape(rows, grid) y = Transpose <perm = [0, 3, 1, 2]> (cells)""",
    ),
    "selected": ("float[] found, int64[] labels, float[] confidences", SUPPRESSION),
    "selected rows": (
        "float[] y",
        f"""{SUPPRESSION} classes = Cast <to = 1> (labels) a = Reshape(found, fours)
        b = Reshape(confidences, ones) c = Reshape(classes, ones)
        y = Concat <axis = 1> (a, b, c)""",
    ),
}


def detector(head, bias=-8.0):
    """No two anchors overlap, so a box is found just if its own score passes the threshold."""
    outputs, tail = HEADS[head]
    centres = 20.0 * np.stack(np.divmod(np.arange(ANCHORS), 20), axis=1)
    return make_model(
        f"""g (float[1, {ANCHORS}, {WIDTH}] x) => ({outputs}) {{
          z = MatMul(x, w)
          logits = Add(z, bias)
          scores = Sigmoid(logits)
          offsets = MatMul(x, k)
          boxes = Add(offsets, anchors)
          corners = Add(offsets, anchor_corners)
          {tail}
        }}""",
        w=normal(WIDTH, CLASSES, scale=0.7),
        k=normal(WIDTH, 4, scale=0.1),
        bias=bias,
        anchors=np.hstack([centres, np.full_like(centres, 12)]),
        anchor_corners=np.hstack([centres - 6, centres + 6]),
        most=[100],
        half=[0.5],
        faint=[0.05],
        one=1,
        two=2,
        nine=9.0,
        zeros=np.zeros((1, ANCHORS, 1)),
        grid=[1, 10, 14, -1],
        fours=[-1, 4],
        ones=[-1, 1],
    )


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(("amount", "verdict"), [(0.005, "good"), (0.2, "poor")])
def test_boxes_agree_as_their_f1_score_does(head, amount, verdict, judge):
    many = noise_samples(1, ANCHORS, WIDTH, count=128)
    plain = detector("apart")
    a, b = (
        np.array([o["scores"] > 0.45 for o in run_ort(m, many)])
        for m in (plain, damaged(plain, amount))
    )
    loss = 100 * (a != b).sum() / (a.sum() + b.sum())
    report = judge(detector(head), damaged(detector(head), amount), many[:8])
    assert [task["metric"] for task in report["tasks"]] == ["boxes"]
    assert loss / 1.6 < 100 - report["agreement"] < loss * 1.6
    assert report["verdict"] == verdict


@pytest.mark.parametrize("head", HEADS)
def test_boxes_in_the_wrong_place_do_not_match(head, judge):
    samples = noise_samples(1, ANCHORS, WIDTH, count=4)
    assert judge(detector(head), damaged(detector(head), 10, "k"), samples)["agreement"] < 50


@pytest.mark.parametrize("head", HEADS)
def test_a_detector_that_finds_nothing_is_not_good(head, judge):
    model, samples = detector(head, bias=-30.0), noise_samples(1, ANCHORS, WIDTH, count=4)
    report = judge(model, model, samples)
    assert report["verdict"] == "not_verified"
    assert "add samples that show what it looks for" in report["text"]
    judge(model, model, samples, "--min-agreement", 50, status=3)


def test_boxes_are_matched_though_another_tool_renamed_every_tensor(judge):
    model, samples = detector("selected"), noise_samples(1, ANCHORS, WIDTH, count=8)
    other = damaged(model, 0.02)
    named = judge(model, other, samples)
    other = compose.add_prefix(other, "theirs_", rename_inputs=False, rename_outputs=False)
    report = judge(model, other, samples)
    assert report["agreement"] == pytest.approx(named["agreement"], abs=1)
    assert report["verdict"] == "good"
    judge(model, other, samples, "--min-sqnr", 1, status=3)


def test_the_metric_can_be_chosen(judge):
    model = linear("y = Relu(z)", 128, outputs="float[] z, float[] y")
    samples = noise_samples(1, WIDTH, count=4)
    report = judge(model, model, samples, "--metric", "sqnr", "--metric", "z=class")
    assert {t["subject"]: t["metric"] for t in report["tasks"]} == {"'z'": "class", "'y'": "sqnr"}
    for choice, cause in ("q=class", "no output 'q'"), ("boxes", "four coord"), ("map", "cosine"):
        assert cause in judge(model, model, samples, "--metric", choice, status=2)["text"]


def test_the_gate_on_agreement(tmp_path):
    model = save_model(linear("y = Identity(z)", 10), tmp_path)
    data, out = save_samples(noise_samples(1, WIDTH, count=64), tmp_path), tmp_path / "out.onnx"
    line = "static", "--calib", data, "--method", "minmax", model, out, "--min-agreement"
    assert "'y'" in onnxquant(*line, 99.99, status=3).stderr
    assert "as in 97" in onnxquant(*line, 0.97, status=2).stderr
    assert not out.exists()
    onnxquant(*line, 90)
    assert out.exists()


def test_with_nothing_held_out_the_verdict_is_not_good(tmp_path):
    model = save_model(pointwise("y = Relu(z)", 3), tmp_path)
    data, report = save_samples(smooth_pictures(2), tmp_path), tmp_path / "report.json"
    done = onnxquant("static", "--calib", data, "--report", report, model, tmp_path / "out.onnx")
    found = json.loads(report.read_text())
    assert (found["verdict"], found["verification"]["agreement"] > 99) == ("not_verified", True)
    assert "or more samples" in done.stderr


def test_a_layer_is_blamed_for_its_harm_and_not_for_its_own_error(judge):
    """The first layer's input is clipped where a HardSwish cuts it off anyway."""

    def network(first, second):
        return make_model(
            f"""g (float[64, {WIDTH}] x) => (float[] y) {{
              {first}
              b = HardSwish(a)
              {second}
            }}""",
            eye=np.eye(WIDTH),
            w=normal(WIDTH, 1),
            eye_q=np.eye(WIDTH, dtype=np.int8),
            w_q=np.round(normal(WIDTH, 1) * 4).astype(np.int8),
            unit=1.0,
            coarse=0.25,
            step=0.125,
            zero=np.uint8(24),
        )

    model = network("[harmless] a = MatMul(x, eye)", "[harmful] y = MatMul(b, w)")
    other = network(
        """q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
        e = DequantizeLinear(eye_q, unit) [harmless] a = MatMul(d, e)""",
        "v = DequantizeLinear(w_q, coarse) [harmful] y = MatMul(b, v)",
    )
    samples = [{"x": 6 * each["x"]} for each in noise_samples(64, WIDTH, count=4)]
    worst, best = judge(model, other, samples)["layers"]
    assert (worst["node"], worst["blame"] > 0.9) == ("harmful", True)
    assert best["local_sqnr_db"] < 10 < worst["local_sqnr_db"]
