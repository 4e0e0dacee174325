"""What `onnxquant run` writes."""

import numpy as np

from harness import make_model, onnxquant, run_executor, save_model, save_samples

X = {"x": np.array([[1, -2, 3.5]], np.float32)}
CUSTOM = "g (float[1, 3] x) => (float[1, 3] y) { a = example.Mystery(x) \n y = Neg(a) }"


def test_files_sort_in_the_order_of_the_samples():
    model = make_model("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }")
    outputs = run_executor(model, [{"x": X["x"] * i} for i in range(12)])
    assert [sample["y"][0, 0] for sample in outputs] == [-i for i in range(12)]


def test_a_sequence_becomes_numbered_arrays():
    model = make_model(
        "g (float[1, 3] x) => (seq(float[]) y) { y = SplitToSequence <axis = 1, keepdims = 0> (x) }"
    )
    [outputs] = run_executor(model, [X])
    assert {name: array.item() for name, array in outputs.items()} == {
        "y/0": 1,
        "y/1": -2,
        "y/2": 3.5,
    }


def test_bfloat16_becomes_float32():
    model = make_model("g (float[1, 3] x) => (bfloat16[1, 3] y) { y = Cast <to = 16> (x) }")
    [outputs] = run_executor(model, [X])
    np.testing.assert_array_equal(outputs["y"], X["x"], strict=True)


def test_an_output_behind_an_unknown_operator_is_an_error(tmp_path):
    model = save_model(make_model(CUSTOM, domains={"example": 1}), tmp_path)
    data = save_samples([X], tmp_path)
    message = onnxquant("run", "--data", data, model, tmp_path / "out", status=1).stderr
    for words in ("output 'y' cannot be computed", "example::Mystery", "add its output 'a'"):
        assert words in message
    assert not list((tmp_path / "out").iterdir())


def test_a_sample_may_supply_what_an_unknown_operator_makes():
    [outputs] = run_executor(make_model(CUSTOM, domains={"example": 1}), [{**X, "a": X["x"] * 2}])
    np.testing.assert_array_equal(outputs["y"], X["x"] * -2)


def test_the_samples_folder_is_not_written_to(tmp_path):
    model = save_model(make_model("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }"), tmp_path)
    data = save_samples([X], tmp_path)
    assert "where the samples are" in onnxquant("run", "--data", data, model, data, status=1).stderr
