"""Explicit vector instructions for Numba, which does not tile loops into registers by itself.

A `Block` is a small 2D array of 16-lane int32 vectors in registers. Operators are lanewise and
broadcast as in NumPy. All arithmetic is exact, so every processor gives identical results: LLVM
splits a vector into as many registers as the target needs. There are no bounds checks.

Intrinsics are named after their NumPy or instruction-set counterparts.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.cpython.unsafe import numbers
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from ctlog.compute.sorting_network import build_sorting_network

LANES = 16
BOTH_HALVES = 0x10001  # multiplying by this copies a 16-bit value into both halves of an int32

_CONFIGURED_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_CPU_FEATURES = (
    codegen.get_host_cpu_features() if _CONFIGURED_FEATURES is None else _CONFIGURED_FEATURES
).split(",")
HAS_AVX512, HAS_AVX2 = "+avx512bw" in _CPU_FEATURES, "+avx2" in _CPU_FEATURES

_I16, _I32 = ir.IntType(16), ir.IntType(32)
_I32_VECTOR = ir.VectorType(_I32, LANES)
_I16_VECTOR = ir.VectorType(_I16, 2 * LANES)

_INTERLEAVE_MASKS = np.arange(2 * LANES).reshape(2, LANES).T.reshape(2, LANES)

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
trailing_zeros: Any = numbers.trailing_zeros

Emitter = Callable[..., ir.Value]


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate a flat array aligned to a cache line; unaligned vector loads take twice as long."""
    byte_count = count * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + byte_count].view(dtype)


class Block(types.Type):
    """The Numba type of `row_count` × `column_count` vectors."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self.shape = row_count, column_count
        super().__init__(f"Block({row_count}, {column_count})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        super().__init__(manager, block, ir.ArrayType(_I32_VECTOR, prod(block.shape)))


def _emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, mask: Any) -> ir.Value:
    lanes = [int(lane) for lane in mask]
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    )


def _emit_splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(_I32_VECTOR(None), scalar, _I32(0))
    return _emit_shuffle(builder, vector, vector, [0] * LANES)


def _emit_call(builder: ir.IRBuilder, name: str, return_type: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _emit_address(
    context: Any, builder: ir.IRBuilder, arg_types: Any, args: Any, row: int, column: int = 0
) -> ir.Value:
    """Compute the address of a block's vector; `args` starts with (array, offset, stride)."""
    data = context.make_array(arg_types[0])(context, builder, args[0]).data
    offset, stride = (context.cast(builder, args[i], arg_types[i], types.intp) for i in (1, 2))
    offset = builder.add(offset, builder.mul(stride, stride.type(row)))
    return builder.gep(data, [builder.add(offset, offset.type(column * LANES))])


def _emit_load(builder: ir.IRBuilder, address: ir.Value, vector_type: ir.Type) -> ir.Value:
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, stride: Any, row_count: Any, column_count: Any) -> Any:
    """Load a block of integers, widened to int32. Its rows are `stride` elements apart."""
    block = Block(row_count.literal_value, column_count.literal_value)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        memory_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
        extend = builder.sext if array.dtype.signed else builder.zext
        addresses = (
            _emit_address(context, builder, signature.args, args, *position)
            for position in np.ndindex(block.shape)
        )
        vectors = (_emit_load(builder, address, memory_type) for address in addresses)
        return cgutils.pack_array(builder, [extend(vector, _I32_VECTOR) for vector in vectors])

    return block(array, offset, stride, row_count, column_count), emit


@intrinsic(prefer_literal=True)
def gather_rows(_: Any, array: Any, offset: Any, row_offsets: Any, row_count: Any) -> Any:
    """Load a column of vectors of signed integers; row i is at `offset + row_offsets[i]`."""
    block = Block(row_count.literal_value, 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        memory_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
        start = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        offsets = context.make_array(row_offsets)(context, builder, args[2]).data
        addresses = (
            builder.gep(start, [builder.load(builder.gep(offsets, [_I32(row)]))])
            for row in range(block.shape[0])
        )
        vectors = (_emit_load(builder, address, memory_type) for address in addresses)
        return cgutils.pack_array(builder, [builder.sext(row, _I32_VECTOR) for row in vectors])

    return block(array, types.intp, row_offsets, row_count), emit


@intrinsic(prefer_literal=True)
def load_pairs(
    _: Any, lows: Any, low_offset: Any, highs: Any, high_offset: Any, stride: Any, row_count: Any
) -> Any:
    """Load a column of vectors, in which each lane pairs an int16 of `lows` with one of `highs`."""
    block = Block(row_count.literal_value, 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def load_half(array_index: int, row: int) -> ir.Value:
            select = operator.itemgetter(array_index, array_index + 1, 4)
            address = _emit_address(context, builder, select(signature.args), select(args), row)
            return _emit_load(builder, address, ir.VectorType(_I16, LANES))

        rows = (
            _emit_shuffle(builder, load_half(0, row), load_half(2, row), _INTERLEAVE_MASKS.flat)
            for row in range(block.shape[0])
        )
        return cgutils.pack_array(builder, [builder.bitcast(row, _I32_VECTOR) for row in rows])

    return block(lows, low_offset, highs, high_offset, stride, row_count), emit


@intrinsic(prefer_literal=True)
def broadcast(_: Any, array: Any, offset: Any, stride: Any, row_count: Any) -> Any:
    """Load a column of vectors, each with one int32 of `array` in all its lanes."""
    block = Block(row_count.literal_value, 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        addresses = (
            _emit_address(context, builder, signature.args, args, row)
            for row in range(block.shape[0])
        )
        return cgutils.pack_array(
            builder, [_emit_splat(builder, builder.load(address)) for address in addresses]
        )

    return block(array, offset, stride, row_count), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, row_count: Any, column_count: Any) -> Any:
    """Create a block of zeros."""
    block = Block(row_count.literal_value, column_count.literal_value)
    return block(row_count, column_count), lambda context, *_: context.get_value_type(block)(None)


@intrinsic
def store(_: Any, array: Any, offset: Any, stride: Any, block: Any) -> Any:
    """Store `block` in the layout of `load`, truncating each lane to the element type."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        memory_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
        for index, position in enumerate(np.ndindex(block.shape)):
            address = _emit_address(context, builder, signature.args, args, *position)
            vector = builder.trunc(builder.extract_value(args[3], index), memory_type)
            builder.store(vector, builder.bitcast(address, memory_type.as_pointer()), align=1)

    return types.none(array, offset, stride, block), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading an element's cache line. An out-of-bounds `offset` is harmless."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.none(array, types.intp), emit


@intrinsic
def split_rows(_: Any, block: Any) -> Any:
    """Split `block` into a tuple of single-row blocks."""
    row_count, column_count = block.shape
    return_type = types.UniTuple(Block(1, column_count), row_count)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vectors = cgutils.unpack_tuple(builder, args[0])
        rows = [
            cgutils.pack_array(builder, vectors[start : start + column_count])
            for start in range(0, len(vectors), column_count)
        ]
        return context.make_tuple(builder, return_type, rows)

    return return_type(block), emit


@intrinsic
def transpose(_: Any, block: Any) -> Any:
    """Swap the lanes and the rows of a block of 16 rows and one column."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        rows = [builder.extract_value(args[0], index) for index in range(LANES)]
        for _ in range(4):  # each perfect shuffle moves one index bit from the row to the lane
            rows = [
                _emit_shuffle(builder, rows[index], rows[index + 8], mask)
                for index in range(8)
                for mask in _INTERLEAVE_MASKS
            ]
        return cgutils.pack_array(builder, rows)

    return block(block), emit


@intrinsic
def sort_rows(_: Any, block: Any) -> Any:
    """Sort each lane of a single-column block along its rows, in ascending order."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        rows = cgutils.unpack_tuple(builder, args[0])
        for lower, upper in build_sorting_network(len(rows)):
            pair = rows[lower], rows[upper]
            rows[lower], rows[upper] = _emit_minimum(builder, *pair), _emit_maximum(builder, *pair)
        return cgutils.pack_array(builder, rows)

    return block(block), emit


@intrinsic
def has_zero_lane(_: Any, block: Any) -> Any:
    """Test whether any lane of a single-vector block is zero."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        is_zero = builder.icmp_signed("==", builder.extract_value(args[0], 0), _I32_VECTOR(None))
        return builder.icmp_unsigned("!=", builder.bitcast(is_zero, _I16), _I16(0))

    return types.boolean(block), emit


@intrinsic(prefer_literal=True)
def find_byte_transitions(_: Any, array: Any, offset: Any, mask: Any) -> Any:
    """Return 64 bits; bit i is set if `array[offset + i] & mask` differs from its predecessor."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        byte_vector = ir.VectorType(ir.IntType(8), 64)
        current = _emit_load(builder, address, byte_vector)
        previous = _emit_load(builder, builder.gep(address, [args[1].type(-1)]), byte_vector)
        difference = builder.and_(
            builder.xor(current, previous), byte_vector([mask.literal_value] * 64)
        )
        is_different = builder.icmp_unsigned("!=", difference, byte_vector(None))
        return builder.bitcast(is_different, ir.IntType(64))

    return types.int64(array, types.int64, mask), emit


def _infer_result_type(*operand_types: Any) -> Block:
    shapes = (operand.shape for operand in operand_types if isinstance(operand, Block))
    return Block(*np.broadcast_shapes(*shapes))


def _emit_block(
    emit_vector: Emitter, context: Any, builder: ir.IRBuilder, signature: Any, args: Any
) -> ir.Value:
    """Apply `emit_vector` to two blocks, or to a block and an integer, with broadcasting."""
    shape = signature.return_type.shape

    def broadcast_operand(value: ir.Value, value_type: Any) -> list[ir.Value]:
        if not isinstance(value_type, Block):
            scalar = context.cast(builder, value, value_type, types.int32)
            return [_emit_splat(builder, scalar)] * prod(shape)
        indices = np.arange(prod(value_type.shape)).reshape(value_type.shape)
        return [
            builder.extract_value(value, int(index))
            for index in np.broadcast_to(indices, shape).flat
        ]

    operand_pairs = zip(*map(broadcast_operand, args, signature.args), strict=True)
    return cgutils.pack_array(builder, [emit_vector(builder, *pair) for pair in operand_pairs])


def _make_intrinsic(emit_vector: Emitter) -> Any:
    def apply(_: Any, first: Any, second: Any) -> Any:
        return _infer_result_type(first, second)(first, second), partial(_emit_block, emit_vector)

    return intrinsic(apply)


def _emit_dot(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    # On processors with VNNI, LLVM fuses these instructions with the following addition.
    a, b = builder.bitcast(first, _I16_VECTOR), builder.bitcast(second, _I16_VECTOR)
    if HAS_AVX512:
        return _emit_call(builder, "llvm.x86.avx512.pmaddw.d.512", _I32_VECTOR, a, b)
    if HAS_AVX2:
        low, high = (
            _emit_call(
                builder,
                "llvm.x86.avx2.pmadd.wd",
                ir.VectorType(_I32, 8),
                _emit_shuffle(builder, a, a, lanes),
                _emit_shuffle(builder, b, b, lanes),
            )
            for lanes in (range(16), range(16, 32))
        )
        return _emit_shuffle(builder, low, high, range(LANES))
    shift = _I32_VECTOR([16] * LANES)
    lows = (builder.ashr(builder.shl(vector, shift), shift) for vector in (first, second))
    highs = (builder.ashr(vector, shift) for vector in (first, second))
    return builder.add(builder.mul(*lows), builder.mul(*highs))


def _make_int16_emitter(emit_vector: Emitter) -> Emitter:
    return lambda builder, *operands: builder.bitcast(
        emit_vector(builder, *(builder.bitcast(vector, _I16_VECTOR) for vector in operands)),
        _I32_VECTOR,
    )


def _make_select_emitter(comparison: str) -> Emitter:
    return lambda builder, a, b: builder.select(builder.icmp_signed(comparison, a, b), a, b)


_emit_maximum, _emit_minimum = _make_select_emitter(">"), _make_select_emitter("<")


def _emit_multiply_high(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    wide_type = ir.VectorType(_I32, 2 * LANES)
    product = builder.mul(builder.sext(first, wide_type), builder.sext(second, wide_type))
    return builder.trunc(builder.lshr(product, wide_type([16] * 2 * LANES)), _I16_VECTOR)


def _emit_pack_pairs(builder: ir.IRBuilder, lows: ir.Value, highs: ir.Value) -> ir.Value:
    if HAS_AVX512:  # the instruction alternates between its operands every four lanes
        packed = _emit_call(builder, "llvm.x86.avx512.packssdw.512", _I16_VECTOR, lows, highs)
        order = np.arange(2 * LANES).reshape(4, 2, 4).transpose(0, 2, 1)
        return builder.bitcast(_emit_shuffle(builder, packed, packed, order.flat), _I32_VECTOR)
    int16_min, int16_max, shift, mask = (
        _I32_VECTOR([value] * LANES) for value in (-(2**15), 2**15 - 1, 16, 0xFFFF)
    )
    lows, highs = (
        _emit_minimum(builder, _emit_maximum(builder, vector, int16_min), int16_max)
        for vector in (lows, highs)
    )
    return builder.or_(builder.and_(lows, mask), builder.shl(highs, shift))


def _emit_permute(builder: ir.IRBuilder, values: ir.Value, lanes: ir.Value) -> ir.Value:
    if HAS_AVX512:
        return _emit_call(builder, "llvm.x86.avx512.permvar.si.512", _I32_VECTOR, values, lanes)
    result = _I32_VECTOR(None)
    for lane in map(_I32, range(LANES)):
        value = builder.extract_element(values, builder.extract_element(lanes, lane))
        result = builder.insert_element(result, value, lane)
    return result


def _emit_sqrt_sum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    float_type = ir.VectorType(ir.FloatType(), LANES)
    total = builder.sitofp(builder.add(first, second), float_type)
    root = _emit_call(builder, f"llvm.sqrt.v{LANES}f32", float_type, total)
    return builder.fptosi(root, _I32_VECTOR)


maximum, minimum = _make_intrinsic(_emit_maximum), _make_intrinsic(_emit_minimum)
permute = _make_intrinsic(_emit_permute)  # (values, lanes) -> values[lanes]
sqrt_sum = _make_intrinsic(_emit_sqrt_sum)  # (a, b) -> int(sqrt(a + b))
# These select 16 of the 32 lanes of two vectors.
select_even_lanes = _make_intrinsic(partial(_emit_shuffle, mask=range(0, 2 * LANES, 2)))
select_odd_lanes = _make_intrinsic(partial(_emit_shuffle, mask=range(1, 2 * LANES, 2)))
interleave_low = _make_intrinsic(partial(_emit_shuffle, mask=_INTERLEAVE_MASKS[0]))
interleave_high = _make_intrinsic(partial(_emit_shuffle, mask=_INTERLEAVE_MASKS[1]))
pack_pairs = _make_intrinsic(_emit_pack_pairs)  # (lows, highs), each saturated to int16
# These treat each lane as a pair of int16.
dot = _make_intrinsic(_emit_dot)  # low × low + high × high
add_pairs = _make_intrinsic(_make_int16_emitter(ir.IRBuilder.add))
subtract_pairs = _make_intrinsic(_make_int16_emitter(ir.IRBuilder.sub))
maximum_pairs = _make_intrinsic(_make_int16_emitter(_emit_maximum))
minimum_pairs = _make_intrinsic(_make_int16_emitter(_emit_minimum))
multiply_high_pairs = _make_intrinsic(_make_int16_emitter(_emit_multiply_high))  # a × b >> 16


def _register_operator(python_operator: Any, emit_vector: Emitter) -> None:
    @type_callable(python_operator)
    def _(context: Any) -> Any:
        return lambda first, second: (
            _infer_result_type(first, second) if isinstance(first, Block) else None
        )

    for second_type in (Block, types.Integer):
        lower_builtin(python_operator, Block, second_type)(partial(_emit_block, emit_vector))


_register_operator(operator.add, ir.IRBuilder.add)
_register_operator(operator.sub, ir.IRBuilder.sub)
_register_operator(operator.mul, ir.IRBuilder.mul)
_register_operator(operator.and_, ir.IRBuilder.and_)
_register_operator(operator.or_, ir.IRBuilder.or_)
_register_operator(operator.xor, ir.IRBuilder.xor)
_register_operator(operator.lshift, ir.IRBuilder.shl)
_register_operator(operator.rshift, ir.IRBuilder.ashr)
