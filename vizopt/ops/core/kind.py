"""Kinds: what an op means, whichever framework spells it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import Parameter, cleandoc, signature
from typing import Any, ClassVar, TypeVar

import numpy as np

from vizopt import ops
from vizopt.errors import CannotEvaluate, ShapeError
from vizopt.ir import dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.frozen import FrozenDict
from vizopt.ir.tensor import Array, Tensor
from vizopt.ir.types import Type
from vizopt.limits import MAX_CONTENTS, MAX_NODES
from vizopt.ops.core.budget import INFERENCE, elements_of
from vizopt.ops.core.term import Expr, Term

_FEW = 8
"""As many elements as a shape has."""
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False, repr=False)
class Kind:
    """An operation's traits, shape function and numpy kernel. Calling it builds a term: `Relu(x)`.

    Operands are positional and parameters are keywords, in the shape function and in the kernel alike.
    Parameters are hashable: tuples, not lists.
    """

    is_custom: ClassVar[bool] = False
    """A user defined it. It belongs to no framework, so its nodes are neutral in any graph until that is saved."""

    name: str
    infer: Callable[..., Any]
    """Types of the operands -> a Type, or a list of them. Raises ShapeError."""
    doc: str = ""
    family: str = "other"
    """Chooses the tint in pictures, and nothing else."""
    sign: str = ""
    """Its Python operator, if it has one."""

    is_source: bool = False
    """A constant or an input, which does not count as an op."""
    has_effects: bool = False
    """May read or write state, or fail on purpose. Never folded, merged or dropped."""
    is_random: bool = False
    """Never folded or merged, but dropped when nothing needs it."""
    is_flow: bool = False
    """TensorFlow's v1 control flow, which decides where and how often the nodes after it run."""
    elementwise: bool = False
    """Each output element depends on the same element of each broadcast operand, and on no axis."""
    commutative: bool = False
    passes_through: bool = False
    """The output is the first operand: same values, order and shape."""
    reshapes: bool = False
    """The output is the first operand's elements in the same order."""
    moves_data: bool = False
    """Only selects and arranges elements, so its kernel also works on arrays of symbolic dimensions."""
    permutes: bool = False
    """The output has each element of the first operand once, in another order."""
    aliases: bool = False
    """The output can share the operands' memory, as that of an op which passes through or reshapes does."""
    picks: bool = False
    """Of its first operand, it reads only the elements that it hands on."""
    typed_operands: tuple[int, ...] = ()
    """The operands of which it only looks at the dtype and the shape."""

    exact: bool = False
    """It only selects, compares, converts or arranges elements, so no arithmetic rounds. Moving data implies it."""
    correctly_rounded: bool = False
    """IEEE 754 fixes its result to the last bit. For Exp or MatMul, numpy and a runtime may differ there."""
    discontinuous: bool = False
    """A difference in the last bit of an operand can change the result by a whole step."""

    linear: bool = False
    """A layer that multiplies its first operand by weights."""
    activation: bool = False
    """An activation function, which usually follows such a layer."""

    involution: bool = False
    """f(f(x)) = x."""
    idempotent: bool = False
    """f(f(x)) = f(x)."""
    even: bool = False
    """f(-x) = f(x)."""
    slope: int = 0
    """1 if it never falls and -1 if it never rises, over all numbers."""
    injective: bool = False
    """In real arithmetic, no two numbers give the same result."""
    nonnegative: bool = False
    """No float that it gives is below zero."""
    keeps_nonnegative: bool = False
    """That holds whenever it holds of all its operands."""

    body: Callable[..., Any] | None = None
    """If it is defined by one: a function from terms to its result in other kinds."""
    run: Callable[..., Any] | None = None
    run_symbolic: Callable[..., Any] | None = None
    find_unspecified: Callable[..., str | None] | None = None
    count_flops: Callable[..., Any] | None = None
    """Without one, an elementwise op costs one FLOP an element, moving data costs none, and all else is uncounted."""
    count_scratch: Callable[..., int] | None = None
    normalize: Callable[..., Mapping[str, Any]] | None = None
    describe: Callable[..., str] | None = None
    is_pure: bool = field(init=False)
    defaults: Mapping[str, Any] = field(init=False)
    operands: tuple[str, ...] = field(init=False)
    """Their names, without those of a `*rest`."""
    parameters: tuple[str, ...] = field(init=False)
    _declared: tuple[Parameter, ...] = field(init=False)
    arity: range = field(init=False)
    """The numbers of operands that the shape function takes."""

    def __post_init__(self) -> None:
        self._define("_declared", tuple(signature(self.declaration, follow_wrapped=False).parameters.values()))
        operands, keywords = self._declared_as(*_POSITIONAL), self._declared_as(Parameter.KEYWORD_ONLY)
        most = MAX_NODES if self._declared_as(Parameter.VAR_POSITIONAL) else len(operands)
        defaults = {each.name: each.default for each in keywords if each.default is not each.empty}
        self._define("defaults", FrozenDict(defaults))
        self._define("arity", range(sum(each.default is each.empty for each in operands), most + 1))
        self._define("operands", tuple(each.name for each in operands))
        self._define("parameters", tuple(each.name for each in keywords))
        self._define("doc", self._define("__doc__", f"{self.usage}\n\n{cleandoc(self.doc)}"))
        self._define("is_pure", not (self.has_effects or self.is_random))
        self._define("exact", self.exact or self.moves_data or self.passes_through)
        self._define("aliases", self.aliases or self.reshapes or self.passes_through)
        for parameter in self.parameters:
            Term.expose(parameter)

    def _define(self, name: str, value: T) -> T:
        """Only the decorators below complete a kind, where it is defined."""
        object.__setattr__(self, name, value)
        return value

    def _declared_as(self, *sorts: object) -> list[Parameter]:
        return [each for each in self._declared if each.kind in sorts]

    @property
    def declaration(self) -> Callable[..., Any]:
        """The function whose signature names its operands and parameters."""
        return self.body or self.infer

    @property
    def usage(self) -> str:
        """How to call it: "Softmax(x, axis=-1)"."""
        operands = [name if i < self.arity.start else f"[{name}]" for i, name in enumerate(self.operands)]
        more = [f"*{each.name}" for each in self._declared_as(Parameter.VAR_POSITIONAL)]
        keywords = [
            f"{key}={self.defaults[key]!r}" if key in self.defaults else f"{key}=..." for key in self.parameters
        ]
        return f"{self.name}({', '.join([*operands, *more, *keywords])})"

    def misuse(self, count: int | None, params: Mapping[str, Any]) -> str:
        """What is wrong with a call on `count` operands (None for any number) of any types. Empty if nothing is."""
        unknown = [key for key in params if key not in self.parameters]
        missing = [key for key in self.parameters if key not in params and key not in self.defaults]
        if unknown and not self._declared_as(Parameter.VAR_KEYWORD):
            problem = f"it has no parameter {unknown[0]!r}"
        elif count is not None and count not in self.arity:
            problem = self._miscount(count)
        elif missing:
            problem = f"it needs the parameter {missing[0]!r}"
        else:
            return ""
        return f"{problem}. Call it as {'' if self.is_custom else 'ops.'}{self.usage}."

    def _miscount(self, count: int) -> str:
        more = " or more" if len(self.arity) > 1 and count < self.arity.start else ""
        wanted = self.arity.start if more else self.arity[-1]
        return f"it takes {wanted}{more} operand{'s' * (wanted != 1 or bool(more))}, not {count}"

    def kernel(self, function: F) -> F:
        """Decorates the numpy kernel: arrays -> an array, or a list of them."""
        return self._define("run", function)

    def symbolic(self, function: F) -> F:
        """Decorates a function from operand types to the flat elements of a small integer result, or None."""
        return self._define("run_symbolic", function)

    def unspecified(self, function: F) -> F:
        """Decorates a function from arrays to the reason why the result is unspecified, so that runtimes differ on
        it, or None. Such a result is never folded."""
        return self._define("find_unspecified", function)

    def flops(self, function: F) -> F:
        """Decorates a function from (result type, *operand types) to the number of arithmetic operations."""
        return self._define("count_flops", function)

    def scratch(self, function: F) -> F:
        """Decorates a function from (result type, *operand types) to the elements of the largest array that the
        kernel makes, where that may be much larger than the result."""
        return self._define("count_scratch", function)

    def canonical(self, function: F) -> F:
        """Decorates a function from operand types to the parameters that it respells, as axis -1 to 2."""
        return self._define("normalize", function)

    def captioned(self, function: F) -> F:
        """Decorates a function from parameters to the few words that pictures show of them."""
        return self._define("describe", function)

    def bind(self, types: Sequence[Type], params: Mapping[str, Any]) -> Mapping[str, Any]:
        """All the parameters, in canonical form."""
        if len(types) not in self.arity:
            raise ShapeError(self._miscount(len(types)))
        if self.defaults:
            params = {**self.defaults, **params}
        return {**params, **self.normalize(*types, **params)} if self.normalize else params

    def typed(self, types: Sequence[Type], params: Mapping[str, Any]) -> tuple[Mapping[str, Any], tuple[Type, ...]]:
        """What `bind` and `result_types` give. Every layer of a model asks the same, so the answers are remembered."""
        if self.linear or (self.elementwise and not self.passes_through):  # only the shape of their weights matters
            types = [each.plain if each.value and each.value.size > MAX_CONTENTS else each for each in types]
        if self.is_source or not _is_memorable(types, params):
            return (params := self.bind(types, params)), self.result_types(types, params)
        return _remembered(self, tuple(types), tuple(params.items()), *map(type, params.values()))

    def result_types(self, types: Sequence[Type], params: Mapping[str, Any]) -> tuple[Type, ...]:
        """The shape function's answer, with the elements of a small result where they can be known."""
        result = self.infer(*types, **params)
        if not isinstance(result, Type):
            return tuple(result)
        if result.value is None and result.contents is None and self.is_pure and result.is_small:
            return (self._with_elements(result, types, params),)
        return (result,)

    def _with_elements(self, result: Type, types: Sequence[Type], params: Mapping[str, Any]) -> Type:
        if result.dtype in dtypes.FLOATS and types and types[0].value is None:  # as for most ops
            return result
        try:
            if self.run and all(t.value is not None and t.is_small and t.dtype in dtypes.PLAIN for t in types):
                arrays = [t.value.array for t in types if t.value is not None]
                if not INFERENCE.allows(self, types, (result,), params) or self.why_unspecified(arrays, params):
                    return result
                return Type.of(Tensor.of(*self.compute(arrays, params)))
            if result.dtype not in dtypes.INTEGERS and result.dtype != "bool":
                return result
            if elements_of(result) > INFERENCE.elements:  # it is empty, but has a long axis
                return result
            if self.run_symbolic:
                elements = self.run_symbolic(*types, **params)
                return result if elements is None else result.holding(elements)
            is_small = all(t.is_small for t in types)
            if self.run and self.moves_data and is_small and INFERENCE.allows(self, types, (result,), params):
                return result.holding(np.asarray(self.run(*map(_symbolic_array, types), **params), object))
        except (ArithmeticError, CannotEvaluate, LookupError, TypeError, ValueError):
            pass  # an index is symbolic, or the op fails on these values: the elements stay unknown
        return result

    def compute(self, arrays: Sequence[Any], params: Mapping[str, Any]) -> list[Any]:
        """Runs the kernel. Gives one value per port: an array, or a tuple of arrays for a sequence."""
        assert self.run is not None
        with np.errstate(all="ignore"):
            result = self.run(*arrays, **params)
        results = result if isinstance(result, list) else [result]
        return [value if isinstance(value, tuple) else np.asarray(value) for value in results]

    def flops_of(self, result: Type, operands: Sequence[Type], params: Mapping[str, Any]) -> Dim | None:
        """None if a size is unknown."""
        if self.count_flops is None:
            return result.size if self.elementwise and not self.passes_through else 0
        if any(type.shape is None or None in type.shape for type in (result, *operands)):
            return None
        return self.count_flops(result, *operands, **params)

    def why_unspecified(self, arrays: Sequence[Any], params: Mapping[str, Any]) -> str | None:
        """Why a runtime may compute something else than the kernel does for these operands, if it may."""
        if self.find_unspecified is None:
            return None
        with np.errstate(all="ignore"):
            return self.find_unspecified(*arrays, **params)

    @property
    def has_cost(self) -> bool:
        """Is it known how many FLOPs it takes?"""
        return bool(self.count_flops or self.elementwise or self.moves_data or self.passes_through)

    def caption(self, params: Mapping[str, Any]) -> str:
        """The parameters that matter to a reader: by default, those that are not at their default."""
        if self.describe:
            return self.describe(**params)
        shown = {k: v for k, v in params.items() if k not in self.defaults or v != self.defaults[k]}
        return ", ".join(f"{key}={_plain(value)}" for key, value in shown.items())

    def __call__(self, *args: Any, **params: Any) -> Expr:
        return Expr.of(self, args, params)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        return self.name


@lru_cache(maxsize=2048)
def _remembered(
    kind: Kind, types: tuple[Type, ...], params: tuple[tuple[str, Any], ...], *sorts: type
) -> tuple[Mapping[str, Any], tuple[Type, ...]]:
    """`sorts` tell True from 1."""
    bound = FrozenDict(kind.bind(types, dict(params)))
    return bound, kind.result_types(types, bound)


def _is_memorable(types: Sequence[Type], params: Mapping[str, Any]) -> bool:
    """Weights seldom recur, and neither they nor files may be kept alive. To Python, 0.0 and -0.0 are one key."""
    for each in types:
        if each.items is not None or (each.value is not None and (each.value.size > _FEW or each.value.is_mapped)):
            return False
    return all(map(_is_plain_key, params.values()))


def _is_plain_key(value: object) -> bool:
    if type(value) is tuple:
        return all(type(item) is int or (type(item) is tuple and _is_plain_key(item)) for item in value)
    return type(value) is not float or value != 0


def _named(name: str) -> Kind:
    return getattr(ops, name)


def kind(family: str, **traits: Any) -> Callable[[Callable[..., Any]], Kind]:
    """Makes a kind of its shape function, which gives it its name, parameters, defaults and description."""
    return lambda infer: Kind(infer.__name__, infer, infer.__doc__ or "", family, **traits)


def check(condition: object, message: str) -> None:
    """For shape functions."""
    if not condition:
        raise ShapeError(message)


def _symbolic_array(type: Type) -> Array:
    if type.value is not None:
        return type.value.array
    return np.array(type.elements, object).reshape(type.shape or ())


def _plain(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_plain, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
