"""Models that feed a state back, against ONNX Runtime in a closed loop."""

import json

import numpy as np
import pytest
from onnx import compose, numpy_helper
from PIL import Image

from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    ort_session,
    run_executor,
    run_ort,
    save_model,
    save_samples,
    sqnr_db,
)
from quantized import weights

WIDTH = 32
ROW = f"float[1, {WIDTH}]"


def frames(count, *shape, seed=1):
    values = np.random.default_rng(seed).normal(size=(count, *(shape or (1, WIDTH))))
    return [{"x": x} for x in values.astype(np.float32)]


def closed_loop(model, samples, pairs, first):
    """The samples with their states, and the outputs. `pairs` is from input to output."""
    session = ort_session(model)
    names = [output.name for output in session.get_outputs()]
    fed, outputs, states = [], [], first
    for sample in samples:
        fed.append({**states, **sample})
        outputs.append(dict(zip(names, session.run(names, fed[-1]))))
        states = {name: outputs[-1][output] for name, output in pairs.items()}
    return fed, outputs


def zeros(shape, *names):
    return {name: np.zeros(shape, np.float32) for name in names}


def lstm():
    """The names say nothing, and the states come back in the other order."""
    state = f"float[1, ?, {WIDTH}]"
    model = make_model(
        f"""g (float[1, ?, {WIDTH}] x, {state} a, {state} b) => ({ROW} y, {state} p, {state} q) {{
          all, q, p = LSTM<hidden_size = {WIDTH}>(x, w, r, "", "", a, b)
          flat = Flatten(all)  y = MatMul(flat, v) }}""",
        w=weights(1, 4 * WIDTH, WIDTH, fan_in=WIDTH),
        r=-weights(1, 4 * WIDTH, WIDTH, fan_in=WIDTH),
        v=weights(WIDTH, WIDTH),
    )
    return model, frames(24, 1, 1, WIDTH), {"a": "q", "b": "p"}, zeros((1, 1, WIDTH), "a", "b")


def gru():
    state = f"float[1, batch, {WIDTH}]"
    model = make_model(
        f"""g (float[3, batch, {WIDTH}] x, {state} h0) => (float[?, ?, ?, ?] y, {state} hn) {{
          all, hn = GRU<hidden_size = {WIDTH}>(x, w, r, "", "", h0)  y = MatMul(all, v) }}""",
        w=weights(1, 3 * WIDTH, WIDTH, fan_in=WIDTH),
        r=-weights(1, 3 * WIDTH, WIDTH, fan_in=WIDTH),
        v=weights(WIDTH, WIDTH),
    )
    return model, frames(24, 3, 2, WIDTH), {"h0": "hn"}, zeros((1, 2, WIDTH), "h0")


def convolution():
    cache = f"float[1, {WIDTH}, 4]"
    model = make_model(
        f"""g (float[1, {WIDTH}, 2] x, {cache} tail) => (float[1, {WIDTH}, 2] y, {cache} rest) {{
          z = Conv(x, v)  both = Concat<axis = 2>(tail, z)  y = Conv(both, w)
          rest = Slice(both, two, six, two) }}""",
        v=weights(WIDTH, WIDTH, 1),
        w=weights(WIDTH, WIDTH, 5),
        two=[2],
        six=[6],
    )
    return model, frames(24, 1, WIDTH, 2), {"tail": "rest"}, zeros((1, WIDTH, 4), "tail")


def cells(a="state_a", b="state_b", new_a="u", new_b="v", rows=1):
    """Two states of one shape, which only their names tell apart."""
    row = f"float[{rows}, {WIDTH}]"
    model = make_model(
        f"""g ({row} x, {row} {a}, {row} {b}) => ({row} y, {row} {new_b}, {row} {new_a}) {{
          s = Sum(x, {a}, {b})  z = MatMul(s, w)  {new_a} = Tanh(z)  {new_b} = Sin(z)
          d = Sub({a}, {b})  y = Add(d, z) }}""",
        w=weights(WIDTH, WIDTH) / 3,
    )
    return model, frames(24, rows, WIDTH), {a: new_a, b: new_b}, zeros((rows, WIDTH), a, b)


def leaky_sum(keep=0.9):
    """`w` reaches the result only through the state."""
    model = make_model(
        f"""g ({ROW} x, {ROW} state) => ({ROW} y, {ROW} new_state) {{
          z = MatMul(x, w)  kept = Mul(state, keep)  new_state = Add(kept, z)
          s = Add(state, x)  y = MatMul(s, v) }}""",
        w=weights(WIDTH, WIDTH),
        v=-weights(WIDTH, WIDTH),
        keep=keep,
    )
    return model, frames(96), {"state": "new_state"}, zeros((1, WIDTH), "state")


def changed(model, name, factor):
    copy = compose.add_prefix(model, "")
    (tensor,) = (t for t in copy.graph.initializer if t.name == name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * factor, name))
    return copy


def compare(folder, model, other, samples, *flags):
    paths = save_model(model, folder), save_model(other, folder, "other.onnx")
    data, report = save_samples(samples, folder), folder / "report.json"
    onnxquant("compare", "--data", data, "--report", report, *flags, *paths)
    found = json.loads(report.read_text())
    return {**found, **found["verification"]}


def calibrate(folder, model, samples, *flags, name="calib", status=0):
    data = save_samples(samples, folder, name)
    path = save_model(model, folder)
    return onnxquant("calibrate", "--calib", data, *flags, path, f"{data}.stats", status=status)


def model_from(folder, statistics):
    out = folder / f"{statistics}.onnx"
    onnxquant(
        "static", "--stats", folder / statistics, "--prefer", "size", folder / "model.onnx", out
    )
    return out.read_bytes()


@pytest.mark.parametrize("kind", [lstm, gru, convolution])
def test_states_are_found_by_the_graph_and_fed_back(kind):
    model, samples, pairs, first = kind()
    assert_same_outputs(run_executor(model, samples), closed_loop(model, samples, pairs, first)[1])


@pytest.mark.parametrize(
    "names",
    [
        ("h0", "c0", "hn", "cn"),
        ("h", "c", "new_h", "new_c"),
        ("r1i", "r2i", "r1o", "r2o"),
        ("in_cache1", "in_cache10", "out_cache1", "out_cache10"),
        ("state0", "state1", "state0Out", "state1Out"),
    ],
)
def test_states_of_one_shape_are_told_apart_by_name(names):
    model, samples, pairs, first = cells(*names)
    assert_same_outputs(run_executor(model, samples), closed_loop(model, samples, pairs, first)[1])


def test_a_tie_is_left_to_the_user(tmp_path):
    model, samples, pairs, first = cells()
    assert "--state OUTPUT=INPUT" in calibrate(tmp_path, model, samples, status=1).stderr
    done = calibrate(tmp_path, model, [{**s, **first} for s in samples], name="zeros")
    assert "more than one output" in done.stderr and "as a stream" not in done.stderr
    expected = closed_loop(model, samples, pairs, first)[1]
    assert_same_outputs(run_executor(model, samples, "--state", "u=state_a"), expected)
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"version": 1, "state": ["u=state_a", "v=state_b"]}))
    assert_same_outputs(run_executor(model, samples, "--config", config), expected)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["u"], 2, "OUTPUT=INPUT"),
        (["state_a=u"], 2, "no output 'state_a'"),
        (["u=h"], 2, "no input 'h'"),
        (["u=state_a", "--state", "v=state_a"], 2, "twice"),
        (["none"], 1, "nothing is given for input 'state_a'"),
    ],
)
def test_a_wrong_pair_is_named(tmp_path, flags, status, words):
    model, samples, *_ = cells()
    assert words in calibrate(tmp_path, model, samples, "--state", *flags, status=status).stderr


def test_zeros_throughout_are_a_stream_except_to_run(tmp_path):
    model, samples, _, first = convolution()
    blank = [{**sample, **first} for sample in samples]
    assert "feeding back 'rest' to 'tail'" in calibrate(tmp_path, model, blank).stderr
    calibrate(tmp_path, model, samples, name="absent")
    calibrate(tmp_path, model, blank, "--state", "none", name="none")
    fed, absent, none = (model_from(tmp_path, f"{n}.stats") for n in ("calib", "absent", "none"))
    assert fed == absent != none
    assert_same_outputs(run_executor(model, blank), run_ort(model, blank))


def test_a_given_state_begins_a_new_stream():
    model, samples, pairs, first = leaky_sum()
    samples[0] |= {"state": samples[5]["x"]}
    samples[9] |= first
    assert_same_outputs(run_executor(model, samples), closed_loop(model, samples, pairs, first)[1])


def test_samples_and_shards_are_picked_after_the_stream_has_run(tmp_path):
    model, samples, pairs, first = leaky_sum()
    fed, _ = closed_loop(model, samples, pairs, first)
    assert_same_outputs(*(run_executor(model, each, "--samples", 7) for each in (samples, fed)))
    np.save(tmp_path / "all.npy", np.concatenate([sample["x"] for sample in samples]))
    command = "calibrate", "--calib", tmp_path / "all.npy", "--samples", 20
    path = save_model(model, tmp_path)
    onnxquant(*command, path, tmp_path / "whole")
    for shard in (1, 2, 3):
        onnxquant(*command, "--shard", f"{shard}/3", path, tmp_path / f"part{shard}")
    onnxquant("merge", *tmp_path.glob("part?"), "--output", tmp_path / "merged")
    assert model_from(tmp_path, "whole") == model_from(tmp_path, "merged")


def test_large_states_are_computed_again():
    model = make_model(
        """g (float[1] x, float[4000000] state) => (float[1] y, float[4000000] state_out) {
          state_out = Add(state, x)  y = ReduceMax(state) }"""
    )
    samples = [{"x": np.float32([step])} for step in range(30)]
    picked = run_executor(model, samples, "--samples", 3)
    steps = [round(float(each["state_out"][0] - each["y"][0])) for each in picked]
    assert [step // 10 for step in steps] == [0, 1, 2]
    assert [each["y"][0] for each in picked] == [sum(range(step)) for step in steps]


def test_the_rows_of_a_fixed_batch_are_streams_side_by_side():
    model, _, pairs, first = cells("h0", "c0", "hn", "cn", rows=2)
    rows = frames(8)
    batches = [{"x": np.concatenate([rows[i]["x"], rows[i + 4]["x"]])} for i in range(4)]
    assert_same_outputs(run_executor(model, rows), closed_loop(model, batches, pairs, first)[1])


def test_a_video_models_state_takes_its_shape_from_the_first_picture(tmp_path):
    any_map = "float[?, ?, ?, ?]"
    model = make_model(
        f"""g (float[1, 3, 8, 8] x, {any_map} r1i) => ({any_map} y, {any_map} r1o) {{
          r1o = Add(x, r1i)  y = Neg(r1o) }}"""
    )
    pixels = np.random.default_rng(0).integers(0, 256, (11, 8, 8, 3), dtype=np.uint8)
    (tmp_path / "video").mkdir()
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(tmp_path / "video" / f"{index}.png")
    flags = "--data", tmp_path / "video", "--normalize", "0-255"
    onnxquant("run", *flags, save_model(model, tmp_path), tmp_path / "out")
    for index, total in enumerate(pixels.cumsum(axis=0).transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(np.load(tmp_path / f"out/{index:06}.npz")["r1o"][0], total, 1e-5)


def test_a_forgotten_input_is_no_state_but_a_counter_is(tmp_path):
    model = make_model(
        f"""g ({ROW} x, {ROW} u, int64[1] offset) => ({ROW} y, {ROW} u_out, int64[1] new_offset) {{
          y = MatMul(x, w)  u_out = MatMul(u, w)  new_offset = Add(offset, two) }}""",
        w=weights(WIDTH, WIDTH),
        two=[2],
    )
    assert "given for input 'u'" in calibrate(tmp_path, model, frames(3), status=1).stderr
    results = run_executor(model, [{**each, "u": each["x"]} for each in frames(3)])
    assert [each["new_offset"][0] for each in results] == [2, 4, 6]


def test_a_cache_that_grows_is_not_fed_back(tmp_path):
    cache = f"float[?, {WIDTH}]"
    model = make_model(
        f"""g ({ROW} x, {cache} past) => ({cache} y, {cache} present) {{
          present = Concat<axis = 0>(past, x)  y = MatMul(present, w) }}""",
        w=weights(WIDTH, WIDTH),
    )
    assert (
        "nothing is given for input 'past'"
        in calibrate(tmp_path, model, frames(4), status=1).stderr
    )
    empty = [{**each, **zeros((0, WIDTH), "past")} for each in frames(4)]
    assert "as a stream" not in calibrate(tmp_path, model, empty, name="empty").stderr
    done = calibrate(tmp_path, model, empty, "--state", "present=past", name="told", status=1)
    assert "[0, 32] became" in done.stderr


@pytest.mark.parametrize("given", [False, True])
def test_error_that_builds_up_is_measured(tmp_path, given):
    model, samples, pairs, first = leaky_sum()
    other = changed(model, "keep", 1.03)
    fed, expected = closed_loop(model, samples, pairs, first)
    truth = sqnr_db(expected, closed_loop(other, samples, pairs, first)[1], "y")
    assert sqnr_db(expected, run_ort(other, fed), "y") > 100
    report = compare(tmp_path, model, other, fed if given else samples)
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(truth, abs=1.5)
    assert (len(report["tasks"]), report["verdict"]) == (1, "poor")


def test_samples_without_order_still_show_a_layer_that_feeds_only_the_state(tmp_path):
    model, samples, pairs, first = leaky_sum(keep=0.2)
    other = changed(model, "w", 0.5)
    fed, expected = closed_loop(model, samples, pairs, first)
    truth = sqnr_db(expected, closed_loop(other, samples, pairs, first)[1], "y")
    report = compare(tmp_path, model, other, fed[::-1])
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(truth, abs=1.5)
    assert report["verdict"] == "poor"


@pytest.mark.parametrize("kind", [lstm, gru, convolution, leaky_sum])
def test_a_stream_quantized_from_its_frames_alone_holds_in_a_closed_loop(tmp_path, kind):
    model, samples, pairs, first = kind()
    out, report = tmp_path / "out.onnx", tmp_path / "report.json"
    flags = "--calib", save_samples(samples, tmp_path), "--prefer", "size", "--report", report
    onnxquant("static", *flags, save_model(model, tmp_path), out)
    nodes = json.loads(report.read_text())["nodes"]
    assert any(node["quantized"] for node in nodes)
    assert all(node.get("reason_code") != "always_zero" for node in nodes)
    fresh = frames(100, *samples[0]["x"].shape, seed=2)
    expected, actual = (closed_loop(m, fresh, pairs, first)[1] for m in (model, out))
    assert sqnr_db(expected, actual, "y") > 22
