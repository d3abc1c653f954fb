"""A vector of 64 floats for kernels: consecutive pixels, or an 8x8 block row by row.

LLVM maps it onto whatever registers the processor has, so a kernel written with it is vectorised
by construction. It has + - * / (also with a number), min, max, and @ for the product of two
blocks. These functions exist only inside kernels, and check no bounds.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from w2s.core.array_types import Float32Array

type Vector = Any

BLOCK_SIDE_PX = 8
LANE_COUNT = BLOCK_SIDE_PX * BLOCK_SIDE_PX
TAG_BITS = 11
ACCUMULATOR_COUNT = 2 if binding.get_host_cpu_features().get("avx512f") else 1
"""The number of accumulators that fit in registers in addition to one loaded vector."""

_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTEGERS = ir.VectorType(ir.IntType(32), LANE_COUNT)
_ROW = ir.VectorType(ir.FloatType(), BLOCK_SIDE_PX)
_ROWS, _COLUMNS = np.indices((BLOCK_SIDE_PX, BLOCK_SIDE_PX)).reshape(2, -1)
_CONTRACT_FLAGS = ["contract"]


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(
    lambda manager, value_type: models.PrimitiveModel(manager, value_type, _FLOATS)
)


def allocate_aligned_zeros(*shape: int) -> Float32Array:
    """Zeros that start on a cache line, where vectors load fastest. Called from Python."""
    buffer = np.zeros(prod(shape) + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + prod(shape)].reshape(shape)


def _emit_shuffle(builder: Any, first: Any, order: Iterable[int], second: Any = None) -> Any:
    """Select the lanes `order` from `first` concatenated with `second`, or with zeros."""
    indices = [int(lane) for lane in order]
    mask = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(first, second or first.type(None), mask)


def _emit_broadcast(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return _emit_shuffle(builder, single, [0] * LANE_COUNT)


def _as_vectors(context: Any, builder: Any, value_types: Any, values: Any) -> Iterator[Any]:
    for value_type, value in zip(value_types, values, strict=True):
        if value_type != _lanes:
            value = _emit_broadcast(
                builder, context.cast(builder, value, value_type, types.float32)
            )
        yield value


def _define_operation(
    emit_ir: Callable[..., Any], result: Any, *value_types: Any
) -> tuple[Any, Any]:
    """The Numba signature and code generator of `emit_ir(builder, *vectors)`.

    Scalar operands are broadcast.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_ir(builder, *_as_vectors(context, builder, signature.args, values))

    return result(*value_types), generate_code


def _define_array_access(
    emit_ir: Callable[..., Any], result: Any, array: Any, index: Any, *rest: Any
) -> Any:
    """The Numba signature and code generator of `emit_ir(builder, get_pointer, *rest)`.

    `index` is a tuple, or one integer; omitted axes are 0. `get_pointer(value_type, row)` points
    to a vector at `index`, offset by `row` along the first axis.
    """
    if array.dtype != types.float32 or array.layout != "C":
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = context.make_array(array)(context, builder, values[0])
        indices = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
        indices += [cgutils.intp_t(0)] * (array.ndim - len(indices))

        def get_pointer(value_type: Any, row: int = 0) -> Any:
            offset_indices = [builder.add(indices[0], cgutils.intp_t(row)), *indices[1:]]
            pointer = cgutils.get_item_pointer(context, builder, array, record, offset_indices)
            return builder.bitcast(pointer, value_type.as_pointer())

        return emit_ir(builder, get_pointer, *values[2:])

    is_tuple = isinstance(index, types.BaseTuple)
    index = types.UniTuple(types.intp, len(index)) if is_tuple else types.intp
    return result(array, index, *rest), generate_code


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """The 64 floats from `index` on."""
    return _define_array_access(
        lambda builder, get_pointer: builder.load(get_pointer(_FLOATS), align=4),
        _lanes,
        array,
        index,
    )


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit_ir(builder: Any, get_pointer: Any, value: Any) -> None:
        builder.store(value, get_pointer(_FLOATS), align=4)

    return _define_array_access(emit_ir, types.void, array, index, _lanes)


@intrinsic
def load_block(_: Any, plane: Any, corner: Any) -> Any:
    """The 8x8 block of a plane that starts at `corner`."""

    def emit_ir(builder: Any, get_pointer: Any) -> Any:
        parts = [builder.load(get_pointer(_ROW, row), align=4) for row in range(BLOCK_SIDE_PX)]
        while len(parts) > 1:
            lane_order = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_emit_shuffle(builder, first, lane_order, second) for first, second in pairs]
        return parts[0]

    return _define_array_access(emit_ir, _lanes, plane, corner)


@intrinsic
def store_block(_: Any, plane: Any, corner: Any, block: Any) -> Any:
    def emit_ir(builder: Any, get_pointer: Any, value: Any) -> None:
        for row in range(BLOCK_SIDE_PX):
            part = _emit_shuffle(builder, value, np.flatnonzero(row == _ROWS))
            builder.store(part, get_pointer(_ROW, row), align=4)

    return _define_array_access(emit_ir, types.void, plane, corner, _lanes)


@intrinsic
def broadcast_scalar(_: Any, number: Any) -> Any:
    return _define_operation(lambda builder, vector: vector, _lanes, number)


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit_ir(builder: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            lower, upper = range(half), range(half, 2 * half)
            value = builder.fadd(
                _emit_shuffle(builder, value, lower), _emit_shuffle(builder, value, upper)
            )
        return builder.extract_element(value, ir.IntType(32)(0))

    return _define_operation(emit_ir, types.float32, vector)


@intrinsic
def transpose_block(_: Any, block: Any) -> Any:
    order = _COLUMNS * BLOCK_SIDE_PX + _ROWS
    return _define_operation(
        lambda builder, value: _emit_shuffle(builder, value, order), _lanes, block
    )


@intrinsic(prefer_literal=True)
def shift_lanes(_: Any, vector: Any, count: Any) -> Any:
    """Lane i takes the value of lane i + `count`, a constant; the last lanes are zero."""
    order = range(count.literal_value, count.literal_value + LANE_COUNT)
    return _define_operation(
        lambda builder, v, _: _emit_shuffle(builder, v, order), _lanes, vector, count
    )


@intrinsic
def compare_greater(_: Any, vector: Any, limit: Any) -> Any:
    """1 in the lanes that exceed `limit`, else 0."""

    def emit_ir(builder: Any, value: Any, bound: Any) -> Any:
        ones, zeros = _FLOATS([1.0] * LANE_COUNT), _FLOATS(None)
        return builder.select(builder.fcmp_ordered(">", value, bound), ones, zeros)

    return _define_operation(emit_ir, _lanes, vector, limit)


@intrinsic
def tag_lanes(_: Any, vector: Any, tag: Any) -> Any:
    """Each lane with `tag` in its lowest `TAG_BITS` bits, where it survives min and max."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INTEGERS)
        bits = builder.and_(bits, _INTEGERS([-1 << TAG_BITS] * LANE_COUNT))
        return builder.bitcast(builder.or_(bits, _emit_broadcast(builder, values[1])), _FLOATS)

    return _lanes(_lanes, types.int32), generate_code


def _emit_block_product(builder: Any, left: Any, right: Any) -> Any:
    result = None
    for k in range(BLOCK_SIDE_PX):
        column = _emit_shuffle(builder, left, _ROWS * BLOCK_SIDE_PX + k)
        term = builder.fmul(
            column,
            _emit_shuffle(builder, right, k * BLOCK_SIDE_PX + _COLUMNS),
            flags=_CONTRACT_FLAGS,
        )
        result = builder.fadd(result, term, flags=_CONTRACT_FLAGS) if result else term
    return result


def _emit_extremum(name: str, builder: Any, left: Any, right: Any) -> Any:
    """The lane-wise minimum or maximum. No lane may be NaN.

    LLVM would turn a compare and select before a store into a masked store, which is slow with
    AVX2 on AMD's processors.
    """
    value_type = ir.FunctionType(_FLOATS, [_FLOATS, _FLOATS])
    function = cgutils.get_or_insert_function(
        builder.module, value_type, f"llvm.{name}.v{LANE_COUNT}f32"
    )
    return builder.call(function, [left, right], fastmath=["nnan", "nsz"])


def _register_operator(function: Callable[..., Any], emit_ir: Callable[..., Any]) -> None:
    """Make a Python function of two operands work on vectors."""

    def infer_result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    _, generate_code = _define_operation(emit_ir, _lanes)
    type_callable(function)(lambda context: infer_result_type)
    for value_types in [(_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
        lower_builtin(function, *value_types)(generate_code)


_OPERATORS: dict[tuple[Any, ...], Callable[..., Any]] = {
    (operator.add, operator.iadd): lambda builder, a, b: builder.fadd(a, b, flags=_CONTRACT_FLAGS),
    (operator.sub, operator.isub): lambda builder, a, b: builder.fsub(a, b, flags=_CONTRACT_FLAGS),
    (operator.mul, operator.imul): lambda builder, a, b: builder.fmul(a, b, flags=_CONTRACT_FLAGS),
    (operator.truediv,): lambda builder, a, b: builder.fdiv(a, b),
    (operator.matmul,): _emit_block_product,
    (min,): partial(_emit_extremum, "minnum"),
    (max,): partial(_emit_extremum, "maxnum"),
}
for _functions, _emit in _OPERATORS.items():
    for _function in _functions:
        _register_operator(_function, _emit)
