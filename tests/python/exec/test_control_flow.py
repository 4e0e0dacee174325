"""If, Loop, Scan, sequences and optionals in `onnxquant run`, against ONNX Runtime."""

import numpy as np
import pytest

from caps import capped
from harness import (
    assert_same_outputs,
    make_model,
    onnxquant,
    run_executor,
    run_ort,
    save_model,
    save_samples,
)

GRAPHS = {
    "if": """
        g (float[N, 3] x, int64 n) => (float[?, ?] y) {
            zero = Constant <value = int64 {0}> ()
            c = Greater(n, zero)
            a = Neg(x)
            y = If(c) <
                then_branch = t () => (float[?, ?] r) { r = Concat <axis = 1> (a, x) },
                else_branch = e () => (float[?, ?] r) { r = Identity(a) }>
        }""",
    "loop with a stack": """
        g (float[N, 3] x, int64 n) => (float[?, 3] y, float[?, 3] rows) {
            y, rows = Loop(n, , x) <body = b (int64 i, bool c, float[?, 3] s)
                    => (bool c2, float[?, 3] s2, float[3] row) {
                c2 = Identity(c)
                s2 = Concat <axis = 0> (s, x)
                row = ReduceMax <axes = [0], keepdims = 0> (s2)
            }>
        }""",
    "while loop": """
        g (float[N, 3] x, int64 n) => (float[N, 3] y, int64[?] trips) {
            zero = Constant <value = int64 {0}> ()
            start = Greater(n, zero)
            y, trips = Loop("", start, x) <body = b (int64 i, bool c, float[N, 3] s)
                    => (bool c2, float[N, 3] s2, int64 trip) {
                c2 = Less(i, n)
                s2 = Add(s, x)
                trip = Identity(i)
            }>
        }""",
    "nested loops": """
        g (float[N, 3] x, int64 n) => (float[N, 3] y) {
            a = Abs(x)
            y = Loop(n, , x) <body = b (int64 i, bool c, float[N, 3] s)
                    => (bool c2, float[N, 3] s2) {
                c2 = Identity(c)
                s2 = Loop(i, , s) <body = inner (int64 j, bool d, float[N, 3] t)
                        => (bool d2, float[N, 3] t3) {
                    d2 = Identity(d)
                    t2 = Add(t, a)
                    t3 = Sub(t2, s)
                }>
            }>
        }""",
    "scan on other axes, backwards": """
        g (float[N, 3] x, int64 n) => (float[N] y, float[N, 3] a, float[3, N] b) {
            first = ReduceMax <axes = [1], keepdims = 0> (x)
            t = Transpose(x)
            y, a, b = Scan(first, x, t) <
                num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                body = body (float[N] s, float[N] u, float[N] v)
                        => (float[N] s2, float[N] p, float[N] q) {
                    s2 = Add(s, u)
                    p = Mul(s2, v)
                    q = Sub(s, v)
                }>
        }""",
    "sequences": """
        g (float[N, 3] x, int64 n) => (float[?, ?] y, float[?, ?] at, int64 length, float[?, ?] z) {
            two = Constant <value = int64 {2}> ()
            back = Constant <value = int64 {-1}> ()
            parts = SplitToSequence <axis = 1> (x, two)
            a = Neg(x)
            more = SequenceInsert(parts, a, back)
            most = SequenceInsert(more, x)
            fewer = SequenceErase(most, n)
            y = ConcatFromSequence <axis = -1> (fewer)
            at = SequenceAt(fewer, back)
            length = SequenceLength(fewer)
            rows = SplitToSequence <keepdims = 0> (x)
            z = ConcatFromSequence <axis = -1, new_axis = 1> (rows)
        }""",
    "a list built in a loop, then mapped": """
        g (float[N, 3] x, int64 n) => (float[?, 3] y) {
            one = SequenceConstruct(x)
            list = Loop(n, , one) <body = b (int64 i, bool c, seq(float[?, 3]) s)
                    => (bool c2, seq(float[?, 3]) s2) {
                c2 = Identity(c)
                f = Cast <to = 1> (i)
                t = Mul(x, f)
                s2 = SequenceInsert(s, t)
            }>
            mapped = SequenceMap(list, x) <body = m (float[?, 3] e, float[?, 3] w)
                    => (float[?, 3] r) { r = Add(e, w) }>
            y = ConcatFromSequence <axis = 0> (mapped)
        }""",
    "optionals": """
        g (float[N, 3] x, int64 n) => (bool has, float[N, 3] y) {
            o = Optional(x)
            has = OptionalHasElement(o)
            y = OptionalGetElement(o)
        }""",
}


def sample(rows, n):
    x = np.random.default_rng(rows).normal(size=(rows, 3)).astype(np.float32)
    return {"x": x, "n": np.array(n, np.int64)}


@pytest.mark.parametrize("flags", [(), ("--no-prepare",)])
@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(name, flags):
    model = make_model(GRAPHS[name])
    samples = [sample(2, 3), sample(1, 0), sample(4, 1)]
    assert_same_outputs(run_executor(model, samples, *flags), run_ort(model, samples, False))


def failure(text, feeds, folder):
    model = save_model(make_model(text), folder)
    data = save_samples([feeds], folder)
    return onnxquant("run", "--data", data, model, folder / "out", status=1, **capped()).stderr


@pytest.mark.parametrize("name", ["loop with a stack", "while loop"])
def test_an_endless_loop_is_refused(name, tmp_path):
    message = failure(GRAPHS[name], sample(1, 2**62), tmp_path)
    assert "Loop" in message
    assert "limit of 1000000 trips" in message


def test_a_list_grows_in_linear_time_up_to_its_limit(tmp_path):
    """Copying the list on each trip would take hours."""
    graph = """g (float[N, 3] x, int64 n) => (int64 y) {
        one = SequenceConstruct(x)
        list = Loop(n, , one) <body = b (int64 i, bool c, seq(float[?, 3]) s)
                => (bool c, seq(float[?, 3]) s3) {
            s2 = SequenceInsert(s, x)
            s3 = SequenceInsert(s2, x)
        }>
        y = SequenceLength(list)
    }"""
    assert "over the limit of 1000000" in failure(graph, sample(1, 600_000), tmp_path)


def test_a_position_outside_a_sequence_is_an_error(tmp_path):
    message = failure(GRAPHS["sequences"], sample(1, 4), tmp_path)
    assert "position 4 is outside a sequence of length 4" in message
