"""Sixteen numbers that a kernel keeps in vector registers and works on at once.

Numba vectorises simple loops, but will not hold a tile of running sums in registers, which is what makes a matrix
product fast. These few operations let it. LLVM maps them to whichever vector unit the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fedsom.neighbors.arrays import LANES


class Lanes(types.Type):
    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"Lanes({scalar})")


class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.scalar).get_value_type(), LANES))


register_model(Lanes)(_InRegisters)


def _row_address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    start = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [row])


def _load(_: Any, array: Any, row: Any) -> Any:
    """One row of a C-contiguous (n, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(context, builder, array, *values), align=4)

    return Lanes(array.dtype)(array, types.intp), emit


def _store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write one row of a C-contiguous (n, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row_address(context, builder, array, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, lanes), emit


def _repeat(_: Any, scalar: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        blank = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(blank, values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))

    return Lanes(scalar)(scalar), emit


def _add_squared_gap(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + (a - b) ** 2"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        gap = builder.fsub(values[1], values[2])
        return builder.fadd(values[0], builder.fmul(gap, gap, flags=["contract"]), flags=["contract"])

    return total(total, a, b), emit


def _subtract_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total - a * b"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fsub(values[0], builder.fmul(*values[1:], flags=["contract"]), flags=["contract"])

    return total(total, a, b), emit


def _if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", values[0], values[1]), values[2], values[3])

    return then(a, b, then, otherwise), emit


def _lanes_where(operator: str) -> Any:
    """An intrinsic that compares two vectors, and returns a bit for each lane. Whole numbers compare as unsigned."""

    def compare(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            instruction = builder.fcmp_ordered if isinstance(a.scalar, types.Float) else builder.icmp_unsigned
            bits = builder.bitcast(instruction(operator, *values), ir.IntType(LANES))
            return builder.zext(bits, ir.IntType(64))

        return types.int64(a, b), emit

    return intrinsic(compare)


def _add(_: Any, a: Any, b: Any) -> Any:
    """a + b"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*values) if isinstance(a.scalar, types.Float) else builder.add(*values)

    return a(a, b), emit


def _least(_: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane; `b` where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return a(a, b), emit


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    """Combine all lanes into one number, always in the same order."""
    for step in (8, 4, 2, 1):
        partners = ir.Constant(ir.VectorType(cgutils.int32_t, LANES), [lane ^ step for lane in range(LANES)])
        vector = combine(builder.shuffle_vector(vector, vector, partners), vector)
    return builder.extract_element(vector, cgutils.int32_t(0))


def _lowest(_: Any, lanes: Any) -> Any:
    """The lowest of all lanes, none of which may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(lanes.scalar, types.Float) else builder.icmp_signed
        return _fold(builder, values[0], lambda a, b: builder.select(compare("<", a, b), a, b))

    return lanes.scalar(lanes), emit


def _sum_of(_: Any, lanes: Any) -> Any:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], lambda a, b: builder.fadd(a, b, flags=["contract"]))

    return lanes.scalar(lanes), emit


def _first_lane(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _prefetch(_: Any, array: Any, row: Any) -> Any:
    """Ask for one row of a C-contiguous (n, LANES) array from memory. A row past its end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_row_address(context, builder, array, *values), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, second_level, of_data = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [address, for_reading, second_level, of_data])
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


load = intrinsic(_load)
store = intrinsic(_store)
prefetch = intrinsic(_prefetch)
repeat = intrinsic(_repeat)
add = intrinsic(_add)
add_squared_gap = intrinsic(_add_squared_gap)
subtract_product = intrinsic(_subtract_product)
if_less = intrinsic(_if_less)
least = intrinsic(_least)
lowest = intrinsic(_lowest)
sum_of = intrinsic(_sum_of)
lanes_less = _lanes_where("<")
lanes_at_most = _lanes_where("<=")
first_lane = intrinsic(_first_lane)
