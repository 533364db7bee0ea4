"""Compiles Python functions on vectors of 16-bit integers to machine code, with LLVM.

numba cannot reach the rounding multiplication that makes fixed point quick (SQRDMULH on Arm, PMULHRSW on x86), and
takes longer to load than a photo takes to enhance. Here a function is traced: it runs once, on `Index`, `Lanes` and
`Array` objects whose operators write LLVM's instructions. Python's own loops are unrolled; `Program.loop` stays a loop.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir

ONE = 1 << 15  # the fraction that leaves a product unchanged. The largest that fits is ONE - 1.
MOST_LANES = 32
# By CPU feature, the best first: how many lanes it has, and its rounding multiplication.
_MULTIPLICATIONS = {
    "avx512bw": (32, "llvm.x86.avx512.pmul.hr.sw.512"),
    "avx2": (16, "llvm.x86.avx2.pmul.hr.sw"),
    "ssse3": (8, "llvm.x86.ssse3.pmul.hr.sw.128"),
    "neon": (8, "llvm.aarch64.neon.sqrdmulh.v8i16"),
}
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))


def _constants(kind: ir.Type, values: Sequence[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(kind, len(values)), list(values))


@dataclass(frozen=True)
class Index:
    """One 64-bit integer."""

    program: Program
    value: ir.Value

    def _with(self, operation: Callable[..., ir.Value], other: Index | int) -> Index:
        return Index(self.program, operation(self.value, self.program.index(other).value))

    def __add__(self, other: Index | int) -> Index:
        return self._with(self.program.builder.add, other)

    def __sub__(self, other: Index | int) -> Index:
        return self._with(self.program.builder.sub, other)

    def __mul__(self, other: Index | int) -> Index:
        return self._with(self.program.builder.mul, other)

    def __rshift__(self, bits: int) -> Index:
        return self._with(self.program.builder.ashr, bits)

    def __lt__(self, other: Index | int) -> ir.Value:
        return self.program.builder.icmp_signed("<", self.value, self.program.index(other).value)

    def at_least(self, other: Index | int) -> Index:
        return self._with(lambda a, b: self.program.call("llvm.smax.i64", a, b), other)

    def at_most(self, other: Index | int) -> Index:
        return self._with(lambda a, b: self.program.call("llvm.smin.i64", a, b), other)


@dataclass(frozen=True)
class Lanes:
    """As many 16-bit integers as the CPU works on at once. `+` and `-` wrap around."""

    program: Program
    value: ir.Value

    def _with(self, intrinsic: str, other: Lanes | Index | int) -> Lanes:
        name = f"llvm.{intrinsic}.v{self.program.lanes}i16"
        return Lanes(self.program, self.program.call(name, self.value, self.program.spread(other).value))

    def __add__(self, other: Lanes | Index | int) -> Lanes:
        return Lanes(self.program, self.program.builder.add(self.value, self.program.spread(other).value))

    def __sub__(self, other: Lanes | Index | int) -> Lanes:
        return Lanes(self.program, self.program.builder.sub(self.value, self.program.spread(other).value))

    def saturating_add(self, other: Lanes) -> Lanes:
        return self._with("sadd.sat", other)

    def __lshift__(self, bits: int) -> Lanes:
        return Lanes(self.program, self.program.builder.shl(self.value, self.program.spread(bits).value))

    def at_least(self, other: Lanes | Index | int) -> Lanes:
        return self._with("smax", other)

    def at_most(self, other: Lanes | Index | int) -> Lanes:
        return self._with("smin", other)

    def swap_pairs(self) -> Lanes:
        return Lanes(self.program, self.program.pick(self.value, [lane ^ 1 for lane in range(self.program.lanes)]))

    def times(self, fraction: Lanes | Index | int) -> Lanes:
        """`self * fraction / ONE`, rounded."""
        program, builder = self.program, self.program.builder
        factors = self.value, program.spread(fraction).value
        if program.multiplication:
            return Lanes(program, program.call(program.multiplication, *factors))
        product = builder.mul(*(builder.sext(factor, ir.VectorType(_I32, program.lanes)) for factor in factors))
        half, bits = (_constants(_I32, [number] * program.lanes) for number in (ONE // 2, 15))
        return Lanes(program, builder.trunc(builder.ashr(builder.add(product, half), bits), self.value.type))


@dataclass(frozen=True)
class Array:
    """A flat array. No index is checked."""

    program: Program
    pointer: ir.Value

    def _address(self, at: Index | int, count: int = 1) -> ir.Value:
        builder, element = self.program.builder, self.pointer.type.pointee
        address = builder.gep(self.pointer, [self.program.index(at).value])
        return builder.bitcast(address, ir.VectorType(element, count).as_pointer()) if count > 1 else address

    def starting_at(self, at: Index) -> Array:
        return Array(self.program, self._address(at))

    def __getitem__(self, at: Index | int) -> Index:
        builder = self.program.builder
        return Index(self.program, builder.sext(builder.load(self._address(at)), _I64))

    def prefetch(self, at: Index) -> None:
        """Starts to bring this place into the cache. It may lie outside the array."""
        reading, keep_near, data = map(_I32, (0, 2, 1))
        self.program.call("llvm.prefetch.p0", self._address(at), reading, keep_near, data, returns=ir.VoidType())

    def load(self, at: Index) -> Lanes:
        """From an array of int16."""
        return Lanes(self.program, self.program.builder.load(self._address(at, self.program.lanes), align=2))

    def store(self, at: Index, lanes: Lanes) -> None:
        self.program.builder.store(lanes.value, self._address(at, self.program.lanes), align=2)

    def load_bytes(self, at: Index, repeat: int = 1) -> Lanes:
        """Each byte fills `repeat` lanes."""
        program = self.program
        loaded = program.builder.load(self._address(at, program.lanes // repeat), align=1)
        return self._widened(program.pick(loaded, [lane // repeat for lane in range(program.lanes)]))

    def store_bytes(self, at: Index, lanes: Lanes, step: int = 1) -> None:
        """Every `step`th lane."""
        kept = self.program.pick(self._narrowed(lanes), range(0, self.program.lanes, step))
        self.program.builder.store(kept, self._address(at, self.program.lanes // step), align=1)

    def _widened(self, values: ir.Value) -> Lanes:
        return Lanes(self.program, self.program.builder.zext(values, ir.VectorType(_I16, self.program.lanes)))

    def _narrowed(self, lanes: Lanes) -> ir.Value:
        return self.program.builder.trunc(lanes.value, ir.VectorType(_I8, self.program.lanes))

    def load_pixels(self, at: Index) -> list[Lanes]:
        """The three channels of interleaved bytes."""
        builder, lanes = self.program.builder, self.program.lanes
        mixed = builder.load(self._address(at, 3 * lanes), align=1)
        return [self._widened(self.program.pick(mixed, range(channel, 3 * lanes, 3))) for channel in range(3)]

    def store_pixels(self, at: Index, channels: list[Lanes]) -> None:
        builder, lanes = self.program.builder, self.program.lanes
        a, b, c = map(self._narrowed, channels)
        halves = (builder.shuffle_vector(*pair, _constants(_I32, range(2 * lanes))) for pair in ((a, b), (c, c)))
        order = [channel * lanes + x for x in range(lanes) for channel in range(3)]
        builder.store(builder.shuffle_vector(*halves, _constants(_I32, order)), self._address(at, 3 * lanes), align=1)


class Program:
    """`trace(program, *arguments)`, compiled. Calling it holds no GIL.

    Each of `types` is `int`, or the dtype of a contiguous array. `features` limits the CPU's features that are used.
    """

    def __init__(self, trace: Callable[..., None], types: Sequence[Any], features: Sequence[str] | None = None) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        host, triple = binding.get_host_cpu_features(), binding.get_process_triple()
        if triple.startswith("aarch64"):
            host["neon"] = True  # every such CPU has it, though not every system says so
        usable = (way for name, way in _MULTIPLICATIONS.items() if host.get(name) and name in (features or [name]))
        self.lanes, self.multiplication = next(usable, (8, ""))

        self._module = ir.Module()
        parameters = [_I64 if kind is int else ir.IntType(8 * np.dtype(kind).itemsize).as_pointer() for kind in types]
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), parameters), "main")
        self.builder = ir.IRBuilder(function.append_basic_block())
        trace(self, *((Index if value.type == _I64 else Array)(self, value) for value in function.args))
        self.builder.ret_void()

        target = binding.Target.from_triple(triple)
        self._machine = target.create_target_machine(binding.get_host_cpu_name(), host.flatten(), opt=2, jit=True)
        self._engine = binding.create_mcjit_compiler(self._parsed(), self._machine)
        signature = ctypes.CFUNCTYPE(None, *(ctypes.c_int64 if kind is int else ctypes.c_void_p for kind in types))
        self._function = signature(self._engine.get_function_address("main"))

    def __call__(self, *arguments: int | np.ndarray) -> None:
        self._function(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments))

    def _parsed(self) -> binding.ModuleRef:
        return binding.parse_assembly(str(self._module), binding.create_context())

    def assembly(self) -> str:
        return str(self._machine.emit_assembly(self._parsed()))

    def call(self, name: str, *arguments: ir.Value, returns: ir.Type | None = None) -> ir.Value:
        """One of LLVM's intrinsics. By default it returns the type of its first argument."""
        if name not in self._module.globals:
            types = [argument.type for argument in arguments]
            ir.Function(self._module, ir.FunctionType(returns or types[0], types), name)
        return self.builder.call(self._module.globals[name], arguments)

    def index(self, number: Index | int) -> Index:
        return number if isinstance(number, Index) else Index(self, _I64(number))

    def spread(self, number: Lanes | Index | int) -> Lanes:
        """`number` in every lane."""
        if isinstance(number, Lanes):
            return number
        if isinstance(number, int):
            return Lanes(self, _constants(_I16, [number] * self.lanes))
        vector = self.builder.insert_element(self.spread(0).value, self.builder.trunc(number.value, _I16), _I32(0))
        return Lanes(self, self.pick(vector, [0] * self.lanes))

    def pick(self, vector: ir.Value, lanes: Sequence[int]) -> ir.Value:
        # With no second vector LLVM recognises interleaved pixels, and uses Arm's LD3. AVX-512 is quicker without.
        unused = vector if self.lanes == MOST_LANES else vector.type(ir.Undefined)
        return self.builder.shuffle_vector(vector, unused, _constants(_I32, lanes))

    def choose(self, condition: ir.Value, if_true: Lanes, if_false: Lanes) -> Lanes:
        return Lanes(self, self.builder.select(condition, if_true.value, if_false.value))

    def when(self, condition: ir.Value) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition)  # type: ignore[no-any-return]

    @contextmanager
    def loop(self, start: Index | int, stop: Index | int, step: int = 1) -> Iterator[Index]:
        """Runs the `with` block for each number of `range(start, stop, step)`."""
        builder, before = self.builder, self.builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        counter = Index(self, builder.phi(_I64))
        counter.value.add_incoming(self.index(start).value, before)
        builder.cbranch(counter < stop, body, after)
        builder.position_at_end(body)
        yield counter
        counter.value.add_incoming((counter + step).value, builder.block)
        builder.branch(test)
        builder.position_at_end(after)
