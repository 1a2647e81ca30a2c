"""Branches, loops and results whose sizes depend on data, against ONNX Runtime and TFLite."""

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

from bench import onnx_node_tests
from bench.common import CommandError
from bench.cpu import DATA, compile_for_cpu, onnx_session
from tests.carina_cli import compile_model, run_compiled
from tests.onnx_models.networks import compile_onnx, run_runtime, samples
from tests.oracle import assert_same, needs_models, run_lite, run_micro
from tests.tflite_model import Model

ZERO = "zero = Constant<value = float {0}>()"
CASES = {
    "branch": f"""(float[2,3] x) => (float[2,3] y) {{ {ZERO}
        s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
        y = If(c) <then_branch = a () => (float[2,3] t) {{ t = Exp(x) }},
                   else_branch = b () => (float[2,3] e) {{ e = Mul(x, s) }}> }}""",
    "loop_that_swaps": """(float[3] x, float[3] z) => (float[3] p, float[3] q) {
        most = Constant<value = int64 {1000}>()  go = Constant<value = bool {1}>()
        p, q = Loop(most, go, x, z) <body = b (int64 i, bool c, float[3] u, float[3] v)
            => (bool more, float[3] u2, float[3] v2) {
          limit = Constant<value = float {50}>()
          a = Abs(v)  u2 = Add(a, a)  v2 = Identity(u)
          s = ReduceSum<keepdims=0>(u2)  more = Less(s, limit) }> }""",
    "long_scan": """(float[2] h, float[2,300] x) => (float[2] last, float[300,2] all) {
        last, all = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
          body = b (float[2] s, float[2] e) => (float[2] n, float[2] o) {
            a = Add(s, e)  n = Tanh(a)  o = Neg(n) }> }""",
    "nonzero": """(float[3,4] x) => (int64[2,n] at, float[n] y) {
        r = Relu(x)  at = NonZero(r)  t = Transpose(at)  g = GatherND(x, t)  y = Exp(g) }""",
    "top_k": """(float[9,4] x) => (float[5,4] y, int64[5,4] at) {
        k = Constant<value = int64[1] {5}>()  r = Round(x)  y, at = TopK<axis=0, largest=0>(r, k) }""",
    "unique": """(float[20] x) => (float[n] y, int64[n] first, int64[20] back, int64[n] counts) {
        r = Round(x)  y, first, back, counts = Unique(r) }""",
    "suppression": """(float[2,30,4] boxes, float[2,3,30] scores) => (int64[n,3] kept, int64[n] box) {
        most = Constant<value = int64[1] {12}>()  overlap = Constant<value = float[1] {0.2}>()
        least = Constant<value = float[1] {0.5}>()  two = Constant<value = int64 {2}>()
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)  box = Gather<axis=1>(kept, two) }""",
}


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> net {text}')


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, tmp_path):
    model = parse(CASES[name])
    compile_onnx(model, tmp_path / "m.carina", "none")
    runs = list(zip(*samples(model, 4), strict=True))
    for inputs, expected in zip(runs, run_runtime(model, runs), strict=True):
        actual = run_compiled(tmp_path / "m.carina", inputs)
        assert [y.shape for y in actual] == [y.shape for y in expected]
        assert_same(actual, expected)


def test_refuses_to_mix_used_and_unused_entries(tmp_path):
    model = parse("(float[9] x) => (int64 y) { at = NonZero(x)  y = ReduceMin<keepdims=0>(at) }")
    with pytest.raises(CommandError, match="ReduceMin.*whose size NonZero.*decides from the data"):
        compile_onnx(model, tmp_path / "m.carina", "none")


@pytest.mark.parametrize(
    "name",
    [
        "if",
        "scan9_sum",
        "compress_negative_axis",
        "unique_sorted_with_axis_3d",
        "nonmaxsuppression_center_point_box_format",
    ],
)
def test_node_test(name):
    assert onnx_node_tests.run(f"test_{name}", False).verdict == "passed"


def check_tflite(content, oracle, runs, tmp_path):
    compile_model(content, tmp_path / "m.carina", "none", "--effort", 0)
    for inputs, expected in zip(runs, oracle(content, runs), strict=True):
        assert_same(run_compiled(tmp_path / "m.carina", inputs), expected)


def test_tflite_while(tmp_path):
    m = Model()
    condition, body = Model(m), Model(m)
    below = condition.op(
        "LESS", [condition.input([1], "float32"), np.float32([99])], condition.tensor([1], "bool")
    )
    doubled = body.op("MUL", [body.input([1], "float32"), np.float32([2])], body.tensor([1], "float32"))
    subgraphs = {
        "cond_subgraph_index": condition.returns([below]),
        "body_subgraph_index": body.returns([doubled]),
    }
    y = m.op("WHILE", [m.input([1], "float32")], m.tensor([1], "float32"), **subgraphs)
    check_tflite(m.serialize([y]), run_micro, [[np.float32([3])], [np.float32([500])]], tmp_path)


def test_tflite_suppression_top_k_and_where(tmp_path):
    m = Model()
    boxes, scores = m.input([40, 4], "float32"), m.input([40], "float32")
    kept = [m.tensor([30], "int32"), m.tensor([], "int32")]
    m.op("NON_MAX_SUPPRESSION_V4", [boxes, scores, 30, np.float32(0.2), np.float32(0.3)], kept)
    best = m.op("TOPK_V2", [scores, 4], [m.tensor([4], "float32"), m.tensor([4], "int32")])
    high = m.op("GREATER", [scores, np.float32([0.5])], m.tensor([40], "bool"))
    at = m.op("WHERE", [high], m.tensor([1, 1], "int64"))
    m.graph.tensors[at.index].shapeSignature = [-1, 1]
    rng = np.random.default_rng(1)
    runs = [[rng.random((40, 4), np.float32), rng.random(40, np.float32)]]
    check_tflite(m.serialize([*kept, *best, at]), run_lite, runs, tmp_path)


@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_processing(regular, tmp_path):
    rng = np.random.default_rng(1)
    m = Model()
    inputs = [
        m.input([1, 50, 4], "float32"),
        m.input([1, 50, 4], "float32"),
        rng.uniform(0.2, 0.8, (50, 4)).astype("f"),
    ]
    outputs = m.op(
        "CUSTOM", inputs, [m.tensor(shape, "float32") for shape in ([1, 6, 4], [1, 6], [1, 6], [1])]
    )
    m.file.operatorCodes[0].customCode = "TFLite_Detection_PostProcess"
    options = {
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "detections_per_class": 3,
        "num_classes": 3,
    }
    options |= {"use_regular_nms": regular, "nms_score_threshold": 0.3, "nms_iou_threshold": 0.5}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    m.graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
    runs = [[rng.normal(size=(1, 50, 4)).astype("f"), rng.random((1, 50, 4), np.float32)] for _ in range(2)]
    check_tflite(m.serialize(outputs), run_micro, runs, tmp_path)


@needs_models
@pytest.mark.parametrize("name", ["silero_vad_16k", "gtcrn_stream"])
def test_streaming_model_with_tuned_kernels(name, tmp_path):
    model = DATA / f"models/onnx/{name}.onnx"
    session, inputs = onnx_session(model)
    compile_for_cpu(model, tmp_path / "m.carina")
    assert_same(run_compiled(tmp_path / "m.carina", inputs.values()), session.run(None, inputs))
