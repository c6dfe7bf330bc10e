"""SIMD vectors for Numba. A vector fills one machine register, and a run fills several.

The operations are LLVM's own, so the same kernels compile for AVX-512, AVX2 and NEON.
Nothing here checks bounds: callers pad their arrays to whole vectors.

A lane of `int32` holds a *pair* of 16-bit integers. On x86 a product of pairs costs no more than
one of floats, so work that tolerates rounding goes twice as fast; see `rounding`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from striate.operators.kernels.compiler import CPU_FEATURES

_AVX512 = "+avx512bw" in CPU_FEATURES
HAS_PAIRS = "+avx2" in CPU_FEATURES
VECTOR_BYTES = 64 if _AVX512 else 32
# Six runs of sums must fit the registers: 24 of 32 on AVX-512 and NEON, 12 of 16 on AVX2.
RUN_BYTES = 256 if _AVX512 else 64

_INT16, _INT32, _INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.int32: _INT32}
_PAIR_PRODUCT = "llvm.x86.avx512.pmaddw.d.512" if _AVX512 else "llvm.x86.avx2.pmadd.wd"


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype = dtype
        self.lanes = 8 * size // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.lanes})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(_ELEMENTS[self.dtype], self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _emit(signature: Any, build: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """An intrinsic whose body is `build(builder, *arguments)`; arrays arrive as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return build(builder, *unpacked)

    return signature, generate


def _address(builder: Any, data: Any, at: Any, vector: Vector) -> Any:
    return builder.bitcast(builder.gep(data, [at]), vector.llvm.as_pointer())


def _call(builder: Any, name: str, vector: Vector, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    full_name = f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name),
        values,
        fastmath=["fast"],
    )


def _shuffle(builder: Any, left: Any, right: Any, order: Sequence[int]) -> Any:
    """The lanes that `order` names, of both vectors joined."""
    places = ir.Constant(ir.VectorType(_INT32, len(order)), list(order))
    return builder.shuffle_vector(left, right, places)


def _pair_products(builder: Any, left: Any, right: Any) -> Any:
    """In each lane, the inner product of two pairs. The instruction takes one register."""
    count, width = left.type.count, VECTOR_BYTES // 4
    if count > width:
        low, high = (
            _pair_products(
                builder, *(_shuffle(builder, side, side, half) for side in (left, right))
            )
            for half in (range(count // 2), range(count // 2, count))
        )
        return _shuffle(builder, low, high, range(count))
    halves = ir.VectorType(_INT16, 2 * width)
    signature = ir.FunctionType(ir.VectorType(_INT32, width), [halves, halves])
    function = cgutils.get_or_insert_function(builder.module, signature, _PAIR_PRODUCT)
    return builder.call(function, [builder.bitcast(side, halves) for side in (left, right)])


def _sources(size: int) -> tuple[Any, Any, Any]:
    """The operations that make a vector of `size` bytes, of an array's element type."""

    @intrinsic
    def zero(_: Any, array: Any) -> Any:
        vector = Vector(array.dtype, size)
        return _emit(vector(array), lambda b, data: ir.Constant(vector.llvm, None))

    @intrinsic
    def load(_: Any, array: Any, at: Any) -> Any:
        vector = Vector(array.dtype, size)
        return _emit(
            vector(array, types.int64),
            lambda b, data, at: b.load(_address(b, data, at, vector), align=4),
        )

    @intrinsic
    def broadcast(_: Any, array: Any, at: Any) -> Any:
        vector = Vector(array.dtype, size)

        def build(b: Any, data: Any, at: Any) -> Any:
            first = b.insert_element(
                ir.Constant(vector.llvm, None), b.load(b.gep(data, [at])), _INT32(0)
            )
            return b.shuffle_vector(
                first, first, ir.Constant(ir.VectorType(_INT32, vector.lanes), None)
            )

        return _emit(vector(array, types.int64), build)

    return zero, load, broadcast


zero, load, broadcast = _sources(VECTOR_BYTES)
zero_run, load_run, broadcast_run = _sources(RUN_BYTES)


def _define(typer: Callable[..., Any]) -> Any:
    """`intrinsic`, typed so that callers need not pass the first parameter, which is Numba's."""
    return intrinsic(typer)


@_define
def lanes(_: Any, vector: Any) -> Any:
    """The number of elements, as a compile-time constant."""
    return _emit(types.int64(vector), lambda b, value: _INT64(vector.lanes))


@_define
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(b: Any, data: Any, at: Any, value: Any) -> None:
        b.store(value, _address(b, data, at, vector), align=4)

    return _emit(types.void(array, types.int64, vector), build)


@_define
def fma(_: Any, left: Any, right: Any, total: Any) -> Any:
    """`total + left * right`. If `right` holds pairs, the bits of `left` are read as pairs too."""
    if right.dtype == types.int32:
        return _emit(
            total(left, right, total),
            lambda b, left, right, total: b.add(total, _pair_products(b, left, right)),
        )
    return _emit(
        total(left, right, total),
        lambda b, *values: _call(b, "fmuladd", total, total.llvm, *values),
    )


@_define
def to_floats(_: Any, vector: Any) -> Any:
    """Sums of products of pairs as `float32`; floats as they are."""
    if vector.dtype != types.int32:
        return _emit(vector(vector), lambda b, value: value)
    floats = Vector(types.float32, 4 * vector.lanes)
    return _emit(floats(vector), lambda b, value: b.sitofp(value, floats.llvm))


@_define
def to_pairs(_: Any, first: Any, second: Any) -> Any:
    """The bits of pairs of the nearest integers, which must fit 16 bits. Only for `float32`."""
    if first.dtype != types.float32:
        return _emit(first(first, second), lambda b, first, second: first)

    def build(b: Any, *floats: Any) -> Any:
        # Adding this rounds a float to an integer, and leaves that in its lowest bits.
        magic = ir.Constant(first.llvm, [1.5 * 2**23] * first.lanes)
        halves = ir.VectorType(_INT16, 2 * first.lanes)
        low, high = (b.bitcast(b.fadd(value, magic), halves) for value in floats)
        order = [n + side * halves.count for n in range(0, halves.count, 2) for side in (0, 1)]
        return b.bitcast(_shuffle(b, low, high, order), first.llvm)

    return _emit(first(first, second), build)


@_define
def accumulate(_: Any, array: Any, at: Any, left: Any, right: Any) -> Any:
    """Add `left * right` to the vector that starts at `array[at]`."""

    def build(b: Any, data: Any, at: Any, *factors: Any) -> None:
        address = _address(b, data, at, left)
        total = _call(b, "fmuladd", left, left.llvm, *factors, b.load(address, align=4))
        b.store(total, address, align=4)

    return _emit(types.void(array, types.int64, left, right), build)


@_define
def subtract(_: Any, left: Any, right: Any) -> Any:
    return _emit(left(left, right), lambda b, left, right: b.fsub(left, right))


@_define
def add(_: Any, left: Any, right: Any) -> Any:
    return _emit(left(left, right), lambda b, left, right: b.fadd(left, right))


@_define
def multiply(_: Any, left: Any, right: Any) -> Any:
    return _emit(left(left, right), lambda b, left, right: b.fmul(left, right))


@_define
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _emit(
        left(left, right),
        lambda b, left, right: b.select(b.fcmp_ordered(">", left, right), left, right),
    )


@_define
def transpose(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any) -> Any:
    """Transpose a square's rows, `step` apart in `source`, to rows `pitch` apart in `target`."""
    vector = Vector(source.dtype, VECTOR_BYTES)
    half = vector.lanes // 2

    def interleave(b: Any, left: Any, right: Any, first: int) -> Any:
        order = [first + n // 2 + n % 2 * vector.lanes for n in range(vector.lanes)]
        return _shuffle(b, left, right, order)

    def build(b: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any) -> None:
        def address(data: Any, first: Any, distance: Any, n: int) -> Any:
            return _address(b, data, b.add(first, b.mul(distance, _INT64(n))), vector)

        rows = [b.load(address(source, at, step, n), align=4) for n in range(vector.lanes)]
        for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the index over
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [interleave(b, *pair, first) for pair in pairs for first in (0, half)]
        for n, row in enumerate(rows):
            b.store(row, address(target, to, pitch, n), align=4)

    place = (types.int64, types.int64)
    return _emit(types.void(source, *place, target, *place), build)


@_define
def store_sums(_: Any, array: Any, at: Any, vectors: Any) -> Any:
    """Store the sum of each vector's lanes in turn, for a tuple of two, four or eight vectors.

    Together they take a fraction of the shuffles that each would alone.
    """

    def fold(b: Any, left: Any, right: Any, sums: int) -> Any:
        """Halve the lanes of each of the `sums` that both sides hold in turn."""
        length = left.type.count * (1 if left is right else 2)
        half = length // sums // 2
        first = [n for n in range(length) if n // half % 2 == 0]
        second = [n + half for n in first]
        return b.fadd(_shuffle(b, left, right, first), _shuffle(b, left, right, second))

    def build(b: Any, data: Any, at: Any, values: Any) -> None:
        parts, count = cgutils.unpack_tuple(b, values), len(vectors)
        while len(parts) > 1:
            sums = 2 * count // len(parts)
            joined = zip(parts[::2], parts[1::2], strict=True)
            if sums > parts[0].type.count:  # each lane is a whole sum already
                parts = [_shuffle(b, *pair, range(sums)) for pair in joined]
            else:
                parts = [fold(b, *pair, sums) for pair in joined]
        (total,) = parts
        while total.type.count > count:
            total = fold(b, total, total, count)
        b.store(total, b.bitcast(b.gep(data, [at]), total.type.as_pointer()), align=4)

    return _emit(types.void(array, types.int64, vectors), build)


@_define
def max_lanes(_: Any, vector: Any) -> Any:
    return _emit(
        vector.dtype(vector),
        lambda b, v: _call(b, "vector.reduce.fmax", vector, vector.llvm.element, v),
    )


@_define
def lanes_above(_: Any, vector: Any, bar: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` of `vector` exceeds that of `bar`."""

    def build(b: Any, value: Any, bar: Any) -> Any:
        return b.zext(b.bitcast(b.fcmp_ordered(">", value, bar), ir.IntType(vector.lanes)), _INT64)

    return _emit(types.int64(vector, bar), build)


@_define
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit."""
    return _emit(types.int64(types.int64), lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))


@_define
def count_bits(_: Any, bits: Any) -> Any:
    return _emit(types.int64(types.int64), lambda b, bits: b.ctpop(bits))
