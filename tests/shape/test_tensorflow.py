"""Holds the TFLite rules against TensorFlow's interpreter, on a converted model with dynamic dimensions."""

import numpy as np
import tensorflow as tf

from bench.common import carina


def many_operators(x, ids):
    n, h, w = tf.unstack(tf.shape(x)[:3])
    filters = tf.ones([3, 2, 4, 4])
    rows = tf.reshape(x, [n, h * w, 4])
    return [
        tf.nn.conv2d(x, filters, [2, 1], "VALID"),
        tf.nn.conv2d(x, filters, 1, "SAME", dilations=2),
        tf.nn.depthwise_conv2d(x, filters, [1, 3, 3, 1], "SAME"),
        tf.nn.conv2d_transpose(x, filters, [n, 2 * h, 2 * w, 4], 2),
        tf.nn.conv3d(tf.expand_dims(x, -1), tf.ones([2, 2, 2, 1, 3]), [1, 1, 2, 1, 1], "VALID"),
        tf.nn.avg_pool2d(x, 3, 2, "VALID"),
        tf.image.resize(x, [h // 2 + 1, 3 * w], "nearest"),
        tf.image.resize(x, tf.cast(tf.cast([h, w], tf.float32) * 1.5, tf.int32)),
        tf.matmul(rows, rows, transpose_b=True),
        tf.tensordot(x, tf.ones([4, 7]), 1),
        x[:, 1:-1:2, ::-3, 2],
        x[..., -2:, :1],
        x[:, h // 2 :],
        tf.slice(x, [0, 1, 0, 0], [-1, h - 2, -1, 2]),
        tf.pad(x, [[0, 0], [1, h % 3], [0, 2], [0, 0]]),
        tf.pad(x, [[0, 0], [2, 2], [0, 0], [0, 0]], "REFLECT"),
        *tf.split(x, [2, -1], axis=1),
        tf.tile(x, [2, 1, n, 1]),
        tf.stack([x, x + 1], axis=-2),
        tf.concat([x, x[:, :2]], axis=1),
        tf.transpose(x, [3, 1, 0, 2]),
        tf.reduce_max(x, [1, -1], keepdims=True),
        tf.argmin(x, 2),
        *tf.math.top_k(rows, 3),
        tf.gather(x, ids, axis=2),
        tf.gather_nd(x, tf.stack([ids, ids], 1)),
        tf.scatter_nd(ids[:, None], tf.cast(ids, tf.float32), [w]),
        tf.one_hot(ids, h, axis=0),
        tf.range(1, h * w, 3),
        tf.fill([n, tf.maximum(h, w)], 1.0),
        tf.broadcast_to(x[:, :1], [n, 5, w, 4]),
        tf.nn.depth_to_space(x, 2),
        tf.space_to_batch(x, [2, 2], [[0, h % 2], [0, w % 2]]),
        tf.linalg.diag(rows),
        tf.math.unsorted_segment_sum(tf.cast(ids, tf.float32), ids, w),
        tf.abs(tf.signal.rfft2d(x, [4, 8])),
        tf.cond(h > 6, lambda: x[:, :2], lambda: x[:, 1:]),
    ]


def test_expressions_agree_with_the_interpreter(tmp_path):
    specs = [tf.TensorSpec([None, None, None, 4], name="x"), tf.TensorSpec([None], tf.int32, name="ids")]
    function = tf.function(many_operators, autograph=False)
    content = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function(*specs)]
    ).convert()
    (tmp_path / "model.tflite").write_bytes(content)
    report = carina("shapes", tmp_path / "model.tflite", "--strict")
    for n, h, w, count in [(1, 5, 4, 2), (2, 8, 7, 3), (3, 7, 3, 1)]:
        symbols = {"x_0": n, "x_1": h, "x_2": w, "ids_0": count}
        assert all(eval(condition, {}, symbols) for condition in report["conditions"])
        interpreter = tf.lite.Interpreter(
            model_content=content,
            experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        inputs = {"x": np.zeros((n, h, w, 4), np.float32), "ids": np.zeros(count, np.int32)}
        for detail in interpreter.get_input_details():
            interpreter.resize_tensor_input(detail["index"], inputs[detail["name"]].shape)
        interpreter.allocate_tensors()
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], inputs[detail["name"]])
        interpreter.invoke()
        for detail in interpreter.get_tensor_details():
            if tensor := report["tensors"].get(detail["name"]):
                shape = [eval(str(dim), {}, symbols) for dim in tensor["shape"]]
                assert shape == list(detail["shape"]), detail["name"]
        assert all(detail["name"] in report["tensors"] for detail in interpreter.get_output_details())
