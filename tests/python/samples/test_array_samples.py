"""npy, npz and pb samples, as NumPy and onnx write them."""

import io
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import make_model, onnxquant, run_executor, save_model, save_samples
from sample_probe import assert_samples, messages, quick_refusal, samples_read

DATA = np.random.default_rng(0).normal(size=(6, 3, 4)).astype(np.float32)
ROWS = np.split(DATA, 6)


def save(path, array, how=np.save):
    if how is np.save:
        np.save(path.with_suffix(".npy"), array)
        return path.with_suffix(".npy")
    how(path.with_suffix(".npz"), x=array)
    return path.with_suffix(".npz")


@pytest.mark.parametrize("how", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("order", "dtype"), [("C", "<f4"), ("F", ">f4"), ("C", ">f8"), ("F", "<f8")]
)
def test_every_encoding_reads_the_same_stacked_or_whole(tmp_path, how, order, dtype):
    file = save(tmp_path / "all", DATA.astype(dtype, order=order), how)
    assert_samples(samples_read(file, "float[1,3,4]"), ROWS)
    assert_samples(samples_read(file, "float[6,3,4]"), [DATA])


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("bool", DATA[0] > 0),
        ("float16", DATA[0].astype(np.float16)),
        ("uint64", np.full((3, 4), 2**64 - 1, np.uint64)),
        ("string", np.array([["", "é€😀", "a b", "x"]] * 3)),
    ],
)
def test_types_come_back_as_numpy_wrote_them(tmp_path, kind, array):
    assert_samples(samples_read(save(tmp_path / "a", array), f"{kind}[3,4]"), [array])


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[N,3,4]", ROWS),
        ("float[sequence,3,4]", [DATA]),
        ("float[3,4]", list(DATA)),
        ("float[2,3,4]", np.split(DATA, 3)),
        ("float[4,3,4]", [DATA[:4], DATA[[4, 5, 0, 1]]]),
        ("float[1,6,3,4]", [DATA[None]]),
    ],
)
def test_one_file_is_cut_to_the_model(tmp_path, declared, expected):
    assert_samples(samples_read(save(tmp_path / "all", DATA), declared), expected)


def test_a_file_in_a_folder_is_one_sample_where_it_can_be(tmp_path):
    save(tmp_path / "a", DATA)
    assert_samples(samples_read(tmp_path, "float[N,3,4]"), [DATA])


def test_files_gain_a_batch_axis_and_fill_batches_in_natural_order(tmp_path):
    for index, row in zip([1, 2, 9, 10, 11, 100], DATA):
        np.savez(tmp_path / f"s{index}.npz", row)
    assert_samples(samples_read(tmp_path, "float[N,3,4]"), ROWS)
    assert_samples(samples_read(tmp_path, "float[3,3,4]"), np.split(DATA, 2))
    chosen = samples_read(tmp_path, "float[1,3,4]", "--samples", 3)
    assert [(row == pair).all((1, 2)).sum() for row, pair in zip(chosen, np.split(DATA, 3))] == [
        1
    ] * 3


def test_a_short_last_batch_is_filled(tmp_path):
    save(tmp_path / "0", DATA[:4])
    save(tmp_path / "1", DATA[4:])
    assert_samples(samples_read(tmp_path, "float[4,3,4]"), [DATA[:4], DATA[[4, 5, 0, 1]]])


def test_stacked_inputs_are_cut_alike(tmp_path):
    sizes = np.arange(12, dtype=np.int32).reshape(6, 2)
    np.savez(tmp_path / "all.npz", x=DATA, size=sizes, notes=np.array([{}]))
    for declared, expected in [("int64[2]", sizes), ("int64[N,2]", sizes[:, None])]:
        inputs = {"x": "float[1,3,4]", "size": declared}
        read = samples_read(tmp_path / "all.npz", inputs, name="size")
        assert_samples(read, expected.astype(np.int64))
    assert "'notes'" in messages(tmp_path / "all.npz", inputs, status=0)
    text = messages(tmp_path / "all.npz", {"x": "float[1,3,4]", "size": "int64[2,2]"})
    assert "disagree on the number of samples" in text


@pytest.mark.parametrize(
    ("declared", "array", "words"),
    [
        ("int64[3,4]", DATA[0], "which that type cannot"),
        ("int32[1]", np.array([2**40]), "which that type cannot"),
        ("uint8[1]", np.array([-1]), "holds -1"),
        ("float16[1]", np.array([1e6]), "which that type cannot"),
        ("float[3,4]", np.ones((3, 4), np.uint8), "Scale it"),
        ("float[1]", np.array(["a"]), "string"),
        ("float[1]", np.array([{}]), "numeric dtype"),
        ("float[1,3,8,8]", np.ones((1, 8, 8, 3), np.float32), "channel axis in front"),
        ("float[1,3,8,8]", np.ones((8, 8), np.float32), "(rank 2)"),
        ("float[4]", np.ones(5, np.float32), "takes [4]"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(tmp_path, declared, array, words):
    text = messages(save(tmp_path / "bad", array), declared)
    assert words in text
    assert "bad.npy" in text
    assert "input 'x'" in text


def test_missing_and_ambiguous_data_names_the_cause(tmp_path):
    assert "no such file" in messages(tmp_path / "absent", "float[3,4]")
    (tmp_path / "labels.txt").touch()
    assert "holds no sample" in messages(tmp_path, "float[3,4]")
    np.savez(tmp_path / "a.npz", y=DATA[0], z=DATA[0])
    assert "nothing is given for input 'x'. The sample has 'y'" in messages(tmp_path, "float[3,4]")
    two_inputs = {"x": "float[3,4]", "y": "float[3,4]"}
    assert "without a name" in messages(save(tmp_path / "b", DATA[0]), two_inputs)
    (tmp_path / "c.png").touch()
    assert "more than one kind" in messages(tmp_path, "float[3,4]")


@pytest.mark.parametrize("how", [np.save, np.savez, np.savez_compressed])
def test_a_truncated_file_is_named(tmp_path, how):
    file = save(tmp_path / "cut", DATA, how)
    file.write_bytes(file.read_bytes()[:-100])
    assert f"{file.name}': " in messages(file, "float[1,3,4]")


@pytest.mark.parametrize("declared", ["float[1,3,4]", "float[6,3,4]"])
def test_a_changed_element_is_noticed_stacked_or_whole(tmp_path, declared):
    file = save(tmp_path / "all", DATA, np.savez)
    file.write_bytes(file.read_bytes().replace(DATA[5, 2].tobytes(), bytes(16)))
    assert "checksum is wrong" in messages(file, declared, "--samples", 1)


@pytest.mark.parametrize(
    ("stored", "words"), [(1 << 10, "it claims"), (1 << 25, "over the limit of 16 GiB")]
)
def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path, stored, words):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (1, 5 << 30)}
    np.lib.format.write_array_header_1_0(header, fields)
    deflated = struct.pack("<BHH", 0, 8192, 0xFFFF - 8192) + header.getvalue()
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("x.npy", deflated.ljust(stored, b"\0"))
        archive.filelist[0].compress_type = zipfile.ZIP_DEFLATED
        archive.filelist[0].file_size = header.tell() + (20 << 30)
    assert words in quick_refusal(tmp_path / "bomb.npz", "float[1,N]")


def test_test_data_sets_go_by_name_and_then_by_number(tmp_path):
    for index, names in [(2, ["", ""]), (10, ["y", "x"])]:
        (tmp_path / f"test_data_set_{index}").mkdir()
        for position, name in enumerate(names):
            tensor = numpy_helper.from_array(DATA[position], name)
            onnx.save_tensor(tensor, tmp_path / f"test_data_set_{index}" / f"input_{position}.pb")
    inputs = {"x": "float[1,3,4]", "y": "float[3,4]"}
    assert_samples(samples_read(tmp_path, inputs), ROWS[:2])
    assert_samples(samples_read(tmp_path / "test_data_set_10", inputs), [ROWS[1]])
    (tmp_path / "test_data_set_2" / "input_1.pb").unlink()
    assert "nothing is given for input 'y'" in messages(tmp_path, inputs)


@pytest.mark.parametrize("parts", [ROWS, list(DATA), np.split(DATA, 2)])
def test_test_data_sets_fill_a_fixed_batch(tmp_path, parts):
    for index, part in enumerate(parts):
        folder = tmp_path / f"test_data_set_{index}"
        folder.mkdir()
        onnx.save_tensor(numpy_helper.from_array(part), folder / "input_0.pb")
    assert_samples(samples_read(tmp_path, "float[3,3,4]"), np.split(DATA, 2))


def test_test_data_holds_sequences(tmp_path):
    graph = "g (seq(float[3,4]) x) => (float[6,4] y) { y = ConcatFromSequence<axis=0>(x) }"
    model = save_model(make_model(graph), tmp_path)
    (tmp_path / "input_0.pb").write_bytes(
        numpy_helper.from_list(list(DATA[:2])).SerializeToString()
    )
    onnxquant("run", "--data", tmp_path / "input_0.pb", model, tmp_path / "out")
    (output,) = (tmp_path / "out").iterdir()
    np.testing.assert_array_equal(np.load(output)["y"], DATA[:2].reshape(6, 4))


def test_an_npz_holds_a_sequence_stacked_or_item_by_item():
    graph = "g (seq(float[?,4]) x) => (float[?,4] y) { y = ConcatFromSequence<axis=0>(x) }"
    model = make_model(graph)
    items = np.split(DATA.reshape(18, 4), range(1, 12))
    samples = [{"x": DATA}, {f"x/{index}": item for index, item in enumerate(items)}]
    assert_samples([each["y"] for each in run_executor(model, samples)], [DATA.reshape(18, 4)] * 2)


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ({"x": DATA[0]}, "Stack its tensors"),
        ({"x/0": DATA[0], "x/2": DATA[0]}, "lacks 'x/1'"),
        ({"x/0": DATA}, "(rank 3)"),
    ],
)
def test_a_sequence_that_does_not_fit_is_explained(tmp_path, sample, words):
    assert words in messages(save_samples([sample], tmp_path), "seq(float[?,4])")


@pytest.mark.parametrize("key", ["images", "x_out"])
def test_one_array_of_any_name_feeds_the_only_input(tmp_path, key):
    np.savez(tmp_path / "all.npz", **{key: DATA})
    assert_samples(samples_read(tmp_path / "all.npz", "float[1,3,4]"), ROWS)
