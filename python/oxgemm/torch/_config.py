"""A transformers configuration chooses the attention and the masks, and other models may share it.

So an accelerated model gets a view of it, in which only that choice is its own.
"""

import copy
import functools
from typing import Any

from . import _attention

_CHOICE = "_attn_implementation_internal"


class View:
    """Mixed in ahead of a configuration's class. It has the original's `__dict__`, and the choice in a slot."""

    __slots__ = ()

    def __new__(cls, *given: object, **options: object) -> Any:
        # What `from_dict` and its like make is a configuration of its own.
        return cls.__bases__[1](*given, **options)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # Configurations are equal only if their classes are.
        return type(self).__bases__[1]

    def __reduce_ex__(self: Any, protocol: object) -> tuple[Any, ...]:
        return view_of, (self._oxgemm_original, self._attn_implementation)

    def __copy__(self: Any) -> Any:
        return view_of(copy.copy(self._oxgemm_original), self._attn_implementation)


@functools.cache
def _view_class(original: type) -> type:
    members = {"__slots__": (_CHOICE, "_oxgemm_original"), "__module__": original.__module__}
    return type(original.__name__, (View, original), members)


def view_of(config: Any, choice: str = _attention.NAME) -> Any:
    # Unpickling comes here too, maybe in a process that has accelerated nothing.
    _attention.register()
    view: Any = object.__new__(_view_class(config.__class__))
    for name, value in ("__dict__", vars(config)), (_CHOICE, choice), ("_oxgemm_original", config):
        object.__setattr__(view, name, value)
    return view


def original_of(view: Any) -> Any:
    """If another attention was chosen in the meantime, that choice stays."""
    if view._attn_implementation != _attention.NAME:
        setattr(view._oxgemm_original, _CHOICE, view._attn_implementation)
    return view._oxgemm_original
