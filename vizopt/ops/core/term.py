"""Terms: values written as numpy-like Python.

The same terms build graphs, spell a rule's patterns, and are what a rule reads and returns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from vizopt import ops
from vizopt.errors import ShapeError, VizoptError, WrongType, brief, expect
from vizopt.ir import dims, dtypes
from vizopt.ir.names import short_name
from vizopt.ir.node import EMPTY, Node, Ref
from vizopt.ir.tensor import Array, Tensor, is_splat
from vizopt.ir.types import UNKNOWN, Shape, Type
from vizopt.ops.core import coercion
from vizopt.ops.core.methods import ArrayMethods

if TYPE_CHECKING:
    from vizopt.ops.core.kind import Kind

_serial = count()


def _operator(kind: str, *, reflected: bool = False) -> Any:
    def apply(term: Term, *others: Any) -> Term:
        if others and isinstance(others[0], coercion.StandIn):
            return NotImplemented
        operands = [term, *(each if isinstance(each, Term) else coercion.beside(each, term.dtype) for each in others)]
        return getattr(ops, kind)(*(operands[::-1] if reflected else operands))

    return apply


_REFLECTED = {
    "add": "radd", "subtract": "rsub", "multiply": "rmul", "divide": "rtruediv", "floor_divide": "rfloordiv",
    "remainder": "rmod", "power": "rpow", "matmul": "rmatmul", "bitwise_and": "rand", "bitwise_or": "ror",
    "bitwise_xor": "rxor", "less": "gt", "less_equal": "ge", "greater": "lt", "greater_equal": "le",
}  # fmt: skip
"""numpy turns `array * term` into a call of a ufunc, which must mean what the operator does."""


class Term(ArrayMethods):
    """One value. Its kind's parameters are attributes: `t.perm`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def kind(self) -> Kind: ...
        @property
        def args(self) -> tuple[Term, ...]: ...
        @property
        def params(self) -> Mapping[str, Any]: ...
        @property
        def type(self) -> Type: ...
        def __getattr__(self, parameter: str) -> Any: ...

    @classmethod
    def expose(cls, parameter: str) -> None:
        """Makes a kind's parameter an attribute. A `__getattr__` would slow down every other attribute."""

        def get(term: Term) -> Any:
            try:
                return term.params[parameter]
            except KeyError:
                raise AttributeError(f"{term.kind} has no parameter {parameter!r}") from None

        if not hasattr(cls, parameter):
            setattr(cls, parameter, property(get))

    @property
    def dtype(self) -> str | None:
        return self.type.dtype

    @property
    def shape(self) -> Shape | None:
        return self.type.shape

    @property
    def rank(self) -> int | None:
        return self.type.rank

    @property
    def is_float(self) -> bool:
        return self.type.dtype in dtypes.FLOATS

    @property
    def is_integer(self) -> bool:
        return self.type.dtype in dtypes.INTEGERS

    @property
    def is_constant(self) -> bool:
        """Is it a stored constant? `value` may also be known for a term that is computed."""
        return self.kind.is_source and self.type.value is not None

    @property
    def value(self) -> Array | None:
        tensor = self.type.value
        return None if tensor is None else tensor.array

    def is_all(self, number: float) -> bool:
        """Is every element known to be exactly this number?"""
        tensor = self.type.value
        return tensor is not None and tensor.dtype in dtypes.PLAIN and tensor.uniform == number

    @property
    def T(self) -> Term:
        return ops.Transpose(self)

    def transpose(self, *perm: Any) -> Term:
        is_whole = len(perm) == 1 and isinstance(perm[0], Sequence | np.ndarray | Symbol | None)
        return ops.Transpose(self, perm=perm[0] if is_whole else perm or None)

    def reshape(self, *shape: Any) -> Term:
        """The shape is a term, or sizes: ints, -1, and those of `self.shape`."""
        if len(shape) == 1 and isinstance(shape[0], Term):
            return ops.Reshape(self, shape[0])
        sizes = list(shape[0] if len(shape) == 1 and np.ndim(shape[0]) else shape)
        if all(isinstance(size, int | np.integer) for size in sizes):
            return ops.Reshape(self, np.array(sizes, np.int64))
        own, parts = ops.Shape(self), []
        for size in sizes:
            if isinstance(size, int | np.integer):
                parts.append(constant([size], "int64"))
            elif isinstance(size, dims.Poly) and self.shape and size in self.shape:
                parts.append(ops.Gather(own, [self.shape.index(size)]))
            else:
                raise ShapeError(f"A size in `reshape` is an int, -1 or one of the term's `.shape`, not {brief(size)}.")
        return ops.Reshape(self, ops.Concat(*parts, axis=0))

    def astype(self, dtype: Any) -> Term:
        return ops.Cast(self, to=dtype if isinstance(dtype, Symbol) else dtype_name(dtype))

    def __getitem__(self, index: Any) -> Term:
        return ops.slicing.subscript(self, index)

    def __iter__(self) -> Any:
        raise WrongType("A term is one value. For its sizes use `.shape`, and for an op's several results `.outputs`.")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise WrongType(f"`{self}` is a term, not an array. For values, use vizopt.build(y=...).evaluate(...).")

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        from vizopt.ops.from_numpy.dispatch import call, leaves  # it needs all the kinds, which need terms

        for each in leaves([*args, *options.values()]):
            if isinstance(each, coercion.StandIn):
                return each.__array_function__(function, types, args, options)
        return call(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        name, left = ufunc.__name__, operands[0]
        if method != "__call__" or options or name not in _REFLECTED or isinstance(left, Term):
            function = ufunc if method == "__call__" else getattr(ufunc, method)
            return self.__array_function__(function, (), operands, options)
        is_boxed = isinstance(left, np.ndarray) and not left.ndim  # as a comparison does to a scalar
        return getattr(self, f"__{_REFLECTED[name]}__")(left[()] if is_boxed else left)

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("FloorDiv"), _operator("FloorDiv", reflected=True)
    __mod__, __rmod__ = _operator("Mod"), _operator("Mod", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", reflected=True)
    __and__, __rand__ = _operator("And"), _operator("And", reflected=True)
    __or__, __ror__ = _operator("Or"), _operator("Or", reflected=True)
    __xor__, __rxor__ = _operator("Xor"), _operator("Xor", reflected=True)
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterEqual")
    __neg__, __abs__, __invert__ = _operator("Neg"), _operator("Abs"), _operator("Not")


class Expr(Term):
    """An op applied to terms, not yet part of any graph. It is typed at once, unless it holds a symbol."""

    __slots__ = ("args", "awaits", "is_from_numpy", "is_open", "kind", "label", "like", "params", "types", "verbatim")
    kind: Kind
    args: tuple[Any, ...]
    params: Mapping[str, Any]

    def __init__(
        self, kind: Kind, args: tuple[Any, ...], params: Mapping[str, Any], types: tuple[Type, ...] | None
    ) -> None:
        self.kind, self.args, self.params, self.types = kind, args, params, types
        self.label: str | None = None
        self.awaits: tuple[Term, ...] = ()
        self.like: Node | None = None
        """A node whose spelling this one should share if it can: AddN and not AddV2."""
        self.verbatim = False
        """A copy of `like`, whatever that is, with `args` for all its inputs."""
        self.is_open = False
        """In a pattern, `...` was among its operands: the parameters that it does not give may be any."""
        self.is_from_numpy = False
        """A numpy function gave it, so whoever tests its truth takes it for an array."""

    @staticmethod
    def of(kind: Kind, args: Sequence[Any], params: Mapping[str, Any], kept: Mapping[str, Any] = EMPTY) -> Expr:
        """`kept` are the parameters of a node, which need no checking. `params` take their place."""
        given = {key: _frozen(value) for key, value in params.items()}
        params = {**kept, **given}
        for arg in (*args, *given.values()):
            if arg is ... or (isinstance(arg, _MAY_BE_PATTERNS) and is_pattern(arg)):
                return Expr.pattern(kind, args, params)
            if isinstance(arg, coercion.StandIn):
                return arg.apply(kind, args, params)
        operands = _operands(kind, args)
        types = [operand.type for operand in operands]
        try:
            params, results = kind.typed(types, params)
        except (ShapeError, TypeError) as error:
            raise ShapeError(
                f"{kind}({', '.join(map(repr, types))}): {kind.misuse(len(args), params) or error}"
            ) from None
        return Expr(kind, operands, params, tuple(map(_with_symbols, results)))

    @staticmethod
    def pattern(kind: Kind, args: Sequence[Any], params: Mapping[str, Any]) -> Expr:
        expr = Expr(kind, tuple(arg for arg in args if arg is not ...), params, None)
        expr.is_open = len(expr.args) < len(args)
        count = None if any(isinstance(arg, Starred) for arg in args) else len(expr.args)
        if misuse := kind.misuse(count, dict.fromkeys(kind.parameters) | dict(params) if expr.is_open else params):
            raise ShapeError(f"{kind}: {misuse}")
        return expr

    @property
    def type(self) -> Type:
        return self.types[0] if self.types else UNKNOWN

    def output(self, port: int) -> Term:
        return Port(self, port) if port else self

    @property
    def outputs(self) -> tuple[Term, ...]:
        if self.types is None:
            raise VizoptError("A pattern does not know how many outputs it has. Use `.output(port)`.")
        return tuple(map(self.output, range(len(self.types))))

    def named(self, name: str) -> Expr:
        """The same term, whose node will have this name."""
        expect(name, str, "A node's name is a string")
        named = copy(self)
        named.label = name
        return named

    def after(self, *others: Term) -> Expr:
        """The same term, with control edges that make it wait for the others."""
        ordered = copy(self)
        ordered.awaits = (*self.awaits, *others)
        return ordered

    def __bool__(self) -> bool:
        # In a rule's condition, this would silently be true.
        if self.is_from_numpy or self.kind.sign in ("<", "<=", ">", ">="):
            raise VizoptError(f"`{self}` is a term, not True or False. To test a constant, compare its `.value`.")
        return True

    def __repr__(self) -> str:
        return formula(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        from vizopt.builder.building import build

        return build(self)._repr_mimebundle_() if self.types else {"text/plain": repr(self)}


class Port(Term):
    """A later output of an Expr."""

    __slots__ = ("expr", "port")

    def __init__(self, expr: Expr, port: int) -> None:
        self.expr, self.port = expr, port

    kind = property(lambda self: self.expr.kind)
    args = property(lambda self: self.expr.args)
    params = property(lambda self: self.expr.params)
    type = property(lambda self: self.expr.types[self.port] if self.expr.types else UNKNOWN)

    def named(self, name: str) -> Expr:
        """A node has one name for all its outputs, so an Identity bears this one."""
        return ops.Identity(self).named(name)

    def after(self, *others: Term) -> Expr:
        return ops.Identity(self).after(*others)

    def __repr__(self) -> str:
        return f"{self.expr}:{self.port}"


class Placed(Term):
    """A term that already has a node. Two are equal when they are the same output of the same node."""

    __slots__ = ("kind", "name", "node", "params", "port", "ref", "type")
    kind: Kind
    params: Mapping[str, Any]
    type: Type

    def __init__(self, node: Node, port: int = 0) -> None:
        self.node, self.port, self.name, self.kind, self.params = node, port, node.name, node.kind, node.params
        self.type = node.types[port] if port < len(node.types) else UNKNOWN
        self.ref = Ref(node.name, port)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Placed) and self.node.name == other.node.name and self.port == other.port

    def __hash__(self) -> int:
        return hash(self.node.name) + self.port

    def __repr__(self) -> str:
        return short_name(self.node.name) + (f":{self.port}" if self.port else "")


class Symbol(Term):
    """Stands for any value, or any parameter, in a pattern."""

    __slots__ = ("name", "wants_constant")

    def __init__(self, name: str, wants_constant: bool = False) -> None:
        self.name, self.wants_constant = name, wants_constant

    kind: Any = property(lambda self: ops.Input)  # type: ignore[has-type]
    args = property(lambda self: ())
    params = property(lambda self: {})
    type = property(lambda self: UNKNOWN)

    def __iter__(self) -> Any:
        return iter([Starred(self.name, self.wants_constant)])

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise WrongType(f'{self} stands for a value. For an op, use symbols("{self}", kinds=[ops.Relu, ops.Exp]).')

    def __repr__(self) -> str:
        return self.name


class Starred(Symbol):
    """`*xs` stands for any number of operands."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"*{self.name}"


_MAY_BE_PATTERNS = (Expr, Port, Symbol)


def is_pattern(term: Term) -> bool:
    """Does it hold a symbol?"""
    term = term.expr if isinstance(term, Port) else term
    return isinstance(term, Symbol) or (isinstance(term, Expr) and term.types is None)


def constant(value: Any, dtype: Any = None, *, name: str | None = None) -> Expr:
    """A constant. Python floats become float32 unless a dtype is given; arrays keep theirs."""
    expect(name, str | None, "A node's name is a string")
    if not isinstance(value, Tensor):
        # Graphs never change, so they hold a copy. Of a splat, a tensor copies the one number.
        array = value if isinstance(value, np.ndarray) and is_splat(value) else coercion.as_array(value)
        if dtype is None and array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            dtype = "float32"
        dtype = None if dtype is None else dtype_name(dtype)
        try:
            value = Tensor.of(array, dtype)
        except ValueError:
            raise ShapeError(f"{brief(value)} cannot be a {dtype}.") from None
    term = Expr(ops.Const, (), {"tensor": value}, (Type.of(value),))
    term.label = name
    return term


def dtype_name(dtype: Any) -> str:
    with suppress(TypeError, ValueError):
        found = dtypes.to_numpy(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        if dtype is not None and found.kind not in "mM":
            return dtypes.from_numpy(found)
    raise ShapeError(f"{brief(dtype)} is not a dtype. Try 'float32', 'int64' or 'bool'.")


def formula(term: Any, depth: int = 6, *, nested: bool = False) -> str:
    """A term as one would write it: `(a + b) / x`."""
    if isinstance(term, np.ndarray):
        return repr(Tensor.of(term))
    if not isinstance(term, Expr):
        return repr(term)
    if term.kind.is_source:
        return term.label or repr(term.type.value)
    if not depth:
        return term.label or "…"
    is_plain = term.kind.defaults.items() >= term.params.items() and not term.is_open
    is_infix = len(term.args) > 1 or (term.kind.arity.stop == 2)
    sign = term.kind.sign if is_plain and is_infix and not any(isinstance(a, Starred) for a in term.args) else ""
    parts = [formula(arg, depth - 1, nested=bool(sign)) for arg in term.args]
    if sign:
        text = f" {sign} ".join(parts) if len(parts) > 1 else sign + parts[0]
        return f"({text})" if nested else text
    given = ", ".join(f"{key}={value}" for key, value in term.params.items())
    caption = term.kind.caption(term.params) if term.types is not None and not term.verbatim else given
    return f"{term.kind}({', '.join(filter(None, [*parts, '...' * term.is_open, caption]))})"


def _operands(kind: Kind, args: Sequence[Any]) -> tuple[Term, ...]:
    """Numbers become constants. Python's take the dtype of the term beside them, as in numpy."""
    if all(isinstance(arg, Term) for arg in args):
        return tuple(args)
    if kind is ops.Where and isinstance(args[0], bool):
        raise ShapeError(f"The condition of this Where is always {args[0]}. {coercion.EQUALITY}")
    peers = args[1:] if kind is ops.Where else args
    dtype = next((arg.dtype for arg in peers if isinstance(arg, Term)), None)
    if dtype is None and kind.elementwise and any(type(arg) is float for arg in peers):
        dtype = "float32" if all(type(arg) in (int, float) for arg in peers) else None

    def operand(arg: Any) -> Term:
        if isinstance(arg, Term):
            return arg
        if isinstance(arg, np.ndarray | np.generic | Tensor) or dtype is None:
            return constant(arg)
        array = coercion.as_array(arg)
        fits = "biufc" if dtype.startswith("complex") else "biuf" if dtype in dtypes.FLOATS else "biu"
        if array.dtype.kind not in fits:
            return constant(arg)  # the shape function reports the mismatch
        if kind.elementwise or array.dtype.kind == "f":
            return constant(arg, dtype)
        return constant(arg, None if array.size else "int64")  # indices and shapes

    return tuple(map(operand, args))


def _frozen(value: Any) -> Any:
    if type(value) in (int, bool, float, str) or value is None:
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_frozen, value)) if type(value) in (list, tuple, range) else value


def _with_symbols(type: Type) -> Type:
    if type.shape is None or None not in type.shape:
        return type
    return type._replace(shape=tuple(dims.unknown(str(next(_serial))) if d is None else d for d in type.shape))
