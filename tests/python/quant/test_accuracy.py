"""Each accuracy technique on a small model where it must help, with ONNX Runtime as the judge."""

import numpy as np
import pytest

from accuracy_cases import Case, chain_with_a_fragile_layer, feeds, linear, overrides
from harness import make_model, onnxquant, run_ort, save_model, save_samples, sqnr_db


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_auto_range_clips_a_thin_tail(tmp_path, rng):
    def draw():
        return feeds(rng.laplace(size=(4096, 32)))

    case = Case(tmp_path, linear(np.eye(32)), draw)
    assert case.sqnr("--effort", "fast") > case.sqnr("--method", "minmax") + 0.5


def test_bias_correction_cancels_the_error_at_the_mean(tmp_path, rng):
    weights = rng.normal(size=(256, 64))
    model = linear(weights, bias=-weights.sum(axis=0))
    case = Case(tmp_path, model, lambda: feeds(1 + 0.1 * rng.normal(size=(16, 256))))
    assert case.sqnr("--effort", "fast") > case.sqnr("--method", "minmax") + 6
    assert case.quantize("--effort", "fast").used("bias correction")


def test_smoothing_rescues_channels_beside_an_outlier(tmp_path, rng):
    spread = np.ones(64)
    spread[[3, 40]] = 100
    model = linear(rng.normal(size=(64, 64)) / spread[:, None])
    case = Case(tmp_path, model, lambda: feeds(spread * rng.normal(size=(32, 64))))
    assert case.sqnr("--method", "minmax") < 15
    assert case.sqnr("--effort", "fast") > 33
    assert case.used("SmoothQuant")


def test_smoothing_leaves_even_channels_alone(tmp_path, rng):
    case = Case(
        tmp_path, linear(rng.normal(size=(64, 64))), lambda: feeds(rng.normal(size=(32, 64)))
    )
    assert not case.quantize().used("SmoothQuant")


def test_smoothing_does_not_trust_channels_that_seldom_fire(tmp_path, rng):
    def draw():
        fires = rng.random((4, 512)) < 0.005
        return feeds(0.05 * rng.random((4, 512)) + 5 * fires)

    case = Case(tmp_path, linear(rng.normal(size=(512, 64))), draw)
    assert case.sqnr() > case.sqnr("--method", "minmax") - 0.5


def test_gptq_uses_correlated_inputs(tmp_path, rng):
    mixing = rng.normal(size=(4, 128))
    weights = rng.normal(size=(128, 64))
    weights[0] = 20
    case = Case(tmp_path, linear(weights), lambda: feeds(rng.uniform(-1, 1, (64, 4)) @ mixing))
    nearest = case.sqnr("--effort", "fast")
    assert case.sqnr() > nearest + 3
    assert case.sqnr("--effort", "best") > nearest + 3
    assert case.used("GPTQ")


BETWEEN = {
    "relu": "m = Relu(a)",
    "relu6": "m = Clip(a, zero, six)",
    "pool": "r = Relu(a)  m = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(r)",
    "residual": "c = Conv(x, w3)  s = Add(a, c)  m = Relu(s)",
    "shuffle": """r = Relu(a)  s = Reshape(r, pairs)  t = Transpose<perm=[0, 2, 1, 3]>(s)
                  m = Reshape(t, image)""",
}


def uneven_channels(folder, rng, between):
    gains = np.geomspace(0.01, 1, 16).reshape(16, 1, 1, 1)
    read = gains.reshape(2, 8).T.reshape(gains.shape) if between == "shuffle" else gains
    model = make_model(
        f"""g (float[1, 8, 12, 12] x) => (float[1, 16, 12, 12] y) {{
            a = Conv(x, w1, b1)
            {BETWEEN[between]}
            y = Conv<group=16, pads=[1, 1, 1, 1]>(m, w2)
        }}""",
        w1=gains * rng.normal(size=(16, 8, 1, 1)),
        b1=gains.ravel() * rng.normal(size=16),
        w2=rng.normal(size=(16, 1, 3, 3)) / read,
        w3=gains * rng.normal(size=(16, 8, 1, 1)),
        zero=0.0,
        six=6.0,
        pairs=[1, 2, 8, 144],
        image=[1, 16, 12, 12],
    )
    return Case(folder, model, lambda: feeds(rng.uniform(-1, 1, (1, 8, 12, 12))))


@pytest.mark.parametrize("between", BETWEEN)
def test_equalization_evens_out_channels(tmp_path, rng, between):
    case = uneven_channels(tmp_path, rng, between)
    plain = case.sqnr("--method", "minmax")
    assert case.sqnr("--effort", "fast") > max(plain + 10, 30)
    assert case.used("equalization")


def test_the_report_blames_equalized_layers_too(tmp_path, rng):
    case = uneven_channels(tmp_path, rng, "relu").quantize()
    assert case.used("equalization")
    assert {layer["node"] for layer in case.report["verification"]["layers"]} == {"a", "y"}


def test_patterns_still_find_an_unnamed_node_whose_output_is_equalized(tmp_path, rng):
    case = uneven_channels(tmp_path, rng, "relu").quantize("--include", "a", "--include", "y")
    assert case.used("equalization")
    assert [node["name"] for node in case.report["nodes"] if node["has_weights"]] == ["a", "y"]


def test_equalization_restores_an_output_whose_channels_differ(tmp_path, rng):
    gains = np.geomspace(0.01, 1, 16).reshape(16, 1, 1, 1)
    text = "g (float[1, 8, 12, 12] x) => (float[1, 16, 12, 12] y) { y = Conv(x, w) }"
    model = make_model(text, w=gains * rng.normal(size=(16, 8, 1, 1)))
    case = Case(tmp_path, model, lambda: feeds(rng.uniform(-1, 1, (1, 8, 12, 12)))).quantize()
    weakest = [
        [{"y": sample["y"][:, 0]} for sample in samples]
        for samples in (case.expected, run_ort(case.output, case.unseen))
    ]
    assert sqnr_db(*weakest, "y") > 18


def test_the_one_harmful_layer_stays_float_unasked(tmp_path, rng):
    case = chain_with_a_fragile_layer(tmp_path, rng, rows=64, width=256, length=40, fragile=17)
    assert case.sqnr() > case.sqnr("--effort", "fast") + 6
    assert case.quantize().float_layers() == ["layer17"]


def test_keep_sqnr_leaves_the_fewest_layers_float(tmp_path, rng):
    case = chain_with_a_fragile_layer(tmp_path, rng, rows=16, width=32, length=7, fragile=4)
    plain = "--method", "minmax"
    assert case.sqnr(*plain) < 20
    assert case.quantize(*plain, "--keep-sqnr", 5).float_layers() == []
    assert case.sqnr(*plain, "--keep-sqnr", 28) >= 28
    assert case.float_layers() == ["layer4"]
    assert case.sqnr("--keep-sqnr", 90) >= 90
    assert len(case.float_layers()) == 7


def test_keep_sqnr_exits_3_when_an_override_puts_it_out_of_reach(tmp_path, rng):
    case = chain_with_a_fragile_layer(tmp_path, rng, rows=16, width=32, length=3, fragile=1)
    case.quantize("--keep-sqnr", 30, *overrides(tmp_path, match="layer1", quantize=True), status=3)
    assert "layer1" not in case.float_layers()
    assert "--keep-sqnr 30 is missed" in case.done.stderr
    assert not case.output.exists()


def test_overrides_set_the_range_of_a_layers_input(tmp_path, rng):
    case = Case(tmp_path, linear(np.eye(32)), lambda: feeds(rng.laplace(size=(256, 32))))
    seen = np.concatenate([np.load(file)["x"] for file in case.calib.iterdir()])
    case.quantize(*overrides(tmp_path, match="dense", method="minmax"))
    assert case.input_scale("x") == pytest.approx(np.ptp(seen) / 255)
    case.quantize(*overrides(tmp_path, match="dense", input_range=[-2, 3.1]))
    assert case.input_scale("x") == pytest.approx(0.02)


def test_the_gate_writes_the_report_and_no_model(tmp_path, rng):
    case = chain_with_a_fragile_layer(tmp_path, rng, rows=16, width=32, length=3, fragile=1)
    case.quantize("--min-sqnr", 30, "--effort", "fast", status=3)
    assert not case.output.exists()
    assert case.quantize("--min-sqnr", 30, "--keep-sqnr", 32).output.exists()


def test_samples_are_held_out_only_where_there_are_enough(tmp_path, rng):
    for count, calibrated in [(8, 8), (40, 30)]:
        (tmp_path / str(count)).mkdir()
        model = linear(rng.normal(size=(32, 32)))
        case = Case(tmp_path / str(count), model, lambda: feeds(rng.normal(size=(8, 32))), count)
        case.quantize()
        assert case.report["calibration_samples"] == calibrated
        assert case.report["verification"]["held_out"] == (calibrated < count)


def test_values_that_are_not_finite_get_a_warning_and_spoil_nothing(tmp_path, rng):
    case = Case(
        tmp_path, linear(rng.normal(size=(32, 32))), lambda: feeds(rng.normal(size=(8, 32)))
    )
    np.savez(case.calib / "bad.npz", **feeds(np.tile([np.nan, np.inf], (8, 16))))
    assert case.sqnr() > 33
    assert "NaN or infinity" in case.done.stderr


def test_one_warning_tells_how_to_get_past_an_unknown_operator(tmp_path, rng):
    text = """g (float[8, 32] x) => (float[8, 32] y) {
        [before] a = MatMul(x, w1)
        made = acme.Mystery(a)
        [after] y = MatMul(made, w2)
    }"""
    weights = {name: rng.normal(size=(32, 32)) for name in ("w1", "w2")}
    model = save_model(make_model(text, domains={"acme": 1}, **weights), tmp_path)
    x = rng.normal(size=(8, 32)).astype(np.float32)

    def warnings(sample, name):
        calib = save_samples([sample], tmp_path, name)
        done = onnxquant("static", "--calib", calib, model, tmp_path / "out.onnx")
        return [line for line in done.stderr.splitlines() if "cannot run" in line]

    (warning,) = warnings({"x": x}, "plain")
    assert all(word in warning for word in ("acme::Mystery", "'after'", "'made'"))
    assert warnings({"x": x, "made": x}, "supplied") == []


@pytest.mark.parametrize("name, least_db", [("fastestdet", 16), ("ultraface", 45)])
def test_real_models_hold_their_accuracy(tmp_path, real_model, name, least_db):
    folder = real_model(name)
    samples = [dict(np.load(file)) for file in sorted(folder.glob("calib/*"))]
    calib = save_samples(samples[::2], tmp_path)
    onnxquant("static", "--calib", calib, folder / "model.onnx", tmp_path / "out.onnx")
    expected = run_ort(folder / "model.onnx", samples[1::2])
    actual = run_ort(tmp_path / "out.onnx", samples[1::2])
    assert min(sqnr_db(expected, actual, output) for output in expected[0]) > least_db


def test_tuning_does_not_depend_on_the_thread_count(tmp_path, rng):
    (tmp_path / "convolutions").mkdir()
    for case in (
        chain_with_a_fragile_layer(tmp_path, rng, rows=64, width=256, length=40, fragile=3),
        uneven_channels(tmp_path / "convolutions", rng, "residual"),
    ):
        written = {case.quantize("--threads", count).output.read_bytes() for count in (1, 3)}
        assert len(written) == 1
