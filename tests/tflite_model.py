"""Builds and edits .tflite models without a converter.

model = Model()
x = model.input([1, 8], "int8", scale=0.1, zero_point=3)
y = model.op("ADD", [x, x], model.like(x, scale=0.2), fused_activation_function="RELU")
content = model.serialize([y])
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

# Options tables whose name does not follow from the operator's.
OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
ENUMS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "output_type": schema.TensorType,
    "out_type": schema.TensorType,
    "quantized_bias_type": schema.TensorType,
}


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    shape: tuple
    dtype: str
    scale: object = None
    zero_point: int = 0


def options_table(op):
    name = next((table for table, ops in OPTIONS.items() if op in ops.split()), op)
    wanted = name.replace("_", "").lower() + "options"
    return next((table for table in vars(schema.BuiltinOptions) if table.lower() == wanted), None)


def serialize(model):
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def parse(content):
    return schema.ModelT.InitFromPackedBuf(bytearray(content), 0)


def operator_name(model, operator):
    code = model.operatorCodes[operator.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return next(name for name, value in vars(schema.BuiltinOperator).items() if value == number)


def cut_at_logits(content):
    """The model up to its last SOFTMAX or LOGISTIC, or None unless that one leads straight to the output."""
    model = parse(content)
    graph = model.subgraphs[0]
    for index in reversed(range(len(graph.operators))):
        name = operator_name(model, graph.operators[index])
        if name in ("SOFTMAX", "LOGISTIC") and len(graph.outputs) == 1:
            graph.outputs = [graph.operators[index].inputs[0]]
            del graph.operators[index:]
            model.signatureDefs = None
            return serialize(model)
        if name not in ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "ASSIGN_VARIABLE"):
            break
    return None


class Model:
    """A model's main subgraph, or with `parent` another of its subgraphs."""

    def __init__(self, parent=None):
        if parent:
            self.file = parent.file
        else:
            self.file = schema.ModelT()
            self.file.version, self.file.buffers = 3, [schema.BufferT()]
            self.file.subgraphs, self.file.operatorCodes = [], []
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.index = len(self.file.subgraphs)
        self.file.subgraphs.append(self.graph)
        self.inputs = []

    def tensor(self, shape, dtype, scale=None, zero_point=0, *, axis=0, name=None, variable=False):
        """`scale` is one number, or one for each index along `axis`."""
        stored = schema.TensorT()
        index = len(self.graph.tensors)
        stored.name, stored.shape = name or f"t{index}", [int(size) for size in shape]
        stored.type, stored.isVariable = getattr(schema.TensorType, dtype.upper()), variable
        if scale is not None:
            stored.quantization = schema.QuantizationParametersT()
            stored.quantization.scale = np.atleast_1d(np.float32(scale))
            stored.quantization.zeroPoint = np.full(np.size(scale), zero_point, np.int64)
            stored.quantization.quantizedDimension = axis
        self.graph.tensors.append(stored)
        return Tensor(index, stored.name, tuple(stored.shape), dtype, scale, int(zero_point))

    def like(self, tensor, shape=None, **changes):
        fields = {"dtype": tensor.dtype, "scale": tensor.scale, "zero_point": tensor.zero_point}
        return self.tensor(tensor.shape if shape is None else shape, **(fields | changes))

    def input(self, *args, **kwargs):
        self.inputs.append(self.tensor(*args, **kwargs))
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, values, *args, **kwargs):
        """An array keeps its type; a number or a list of them becomes int32."""
        values = np.asarray(values, None if isinstance(values, np.ndarray | np.generic) else np.int32)
        tensor = self.tensor(values.shape, values.dtype.name, *args, **kwargs)
        self.graph.tensors[-1].buffer = len(self.file.buffers)
        self.file.buffers.append(schema.BufferT())
        self.file.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return tensor

    def op(self, name, inputs, outputs, **options):
        """Inputs are tensors, None, or values for `constant`. Returns `outputs`: one tensor or a list."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self._code_index(name)
        operator.inputs = [
            -1 if x is None else (x if isinstance(x, Tensor) else self.constant(x)).index for x in inputs
        ]
        operator.outputs = [y.index for y in (outputs if isinstance(outputs, list) else [outputs])]
        if table := options_table(name):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, table + "T")()
        for field, value in options.items():
            first, *rest = field.split("_")
            attribute = first + "".join(word.capitalize() for word in rest)
            assert hasattr(operator.builtinOptions, attribute), f"{name} has no option {field}"
            setattr(
                operator.builtinOptions, attribute, getattr(ENUMS[field], value) if field in ENUMS else value
            )
        self.graph.operators.append(operator)
        return outputs

    def returns(self, outputs):
        """Sets the subgraph's outputs, and gives its index."""
        self.graph.outputs = [y.index for y in outputs]
        return self.index

    def serialize(self, outputs):
        self.returns(outputs)
        return serialize(self.file)

    def _code_index(self, name):
        number = getattr(schema.BuiltinOperator, name)
        codes = self.file.operatorCodes
        if all(code.builtinCode != number for code in codes):
            codes.append(schema.OperatorCodeT())
            codes[-1].builtinCode, codes[-1].deprecatedBuiltinCode = number, min(number, 127)
        return [code.builtinCode for code in codes].index(number)
