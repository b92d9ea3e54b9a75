"""A dict that cannot be changed."""

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class FrozenDict(dict[K, V]):
    """Unlike a `MappingProxyType`, it pickles, and it is as quick to read as any dict."""

    __slots__ = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A graph never changes. Copy this with dict(...) to get one that you can edit.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def frozen(mapping: Mapping[K, V]) -> Mapping[K, V]:
    """A copy of a dict. Any other mapping is read-only already."""
    return FrozenDict(mapping) if type(mapping) is dict else mapping
