"""A transformers configuration chooses the attention and the masks, and other models may share it.

So an accelerated model gets a view of it, in which only that choice is its own.
"""

import copy
import functools
from typing import Any

from . import _attention

_CHOICE = "_attn_implementation_internal"
_SLOTS = _CHOICE, "_oxgemm_original", "_oxgemm_makes_masks"


class View:
    """Mixed in ahead of a configuration's class. It has the original's `__dict__`, and the choice in a slot."""

    __slots__ = ()

    def __new__(cls, *given: object, **options: object) -> Any:
        # What `from_dict` and its like make is a configuration of its own.
        return cls.__bases__[1](*given, **options)

    # transformers 5.17 takes a view for a part's configuration, marks it so, and would never set its attention again.
    _attn_was_changed = property(None, lambda view, value: None)

    def __reduce_ex__(self: Any, protocol: object) -> tuple[Any, ...]:
        return view_of, (self._oxgemm_original, self._oxgemm_makes_masks, self._attn_implementation)

    def __copy__(self: Any) -> Any:
        return view_of(copy.copy(self._oxgemm_original), self._oxgemm_makes_masks, self._attn_implementation)


def _equals(view: Any, other: object) -> bool:
    # Configurations compare their classes. A false `__class__` would hide the slot from PyTorch's compiler.
    return bool(view._oxgemm_original == getattr(other, "_oxgemm_original", other))


@functools.cache
def _view_class(original: type) -> type:
    members = {"__slots__": _SLOTS, "__module__": original.__module__, "__eq__": _equals}
    return type(original.__name__, (View, original), members)


def view_of(config: Any, makes_masks: bool, choice: str = _attention.NAME) -> Any:
    """`makes_masks` says whether the view goes to a whole model, and not only to layers that are given their masks."""
    # Unpickling comes here too, maybe in a process that has accelerated nothing.
    _attention.register()
    kind: type = type(config)
    view: Any = object.__new__(_view_class(kind))
    for name, value in zip(("__dict__", *_SLOTS), (vars(config), choice, config, makes_masks), strict=True):
        object.__setattr__(view, name, value)
    return view


def changes_masks(view: Any) -> bool:
    """Whether it is a view by which a model makes masks that its original attention would misread."""
    is_ours = getattr(view, "_oxgemm_makes_masks", False) and view._attn_implementation == _attention.NAME
    return bool(is_ours and view._oxgemm_original._attn_implementation != "sdpa")


def give_up_choice(view: Any) -> None:
    setattr(view, _CHOICE, view._oxgemm_original._attn_implementation)


def original_of(view: Any) -> Any:
    """If another attention was chosen in the meantime, that choice stays."""
    if view._attn_implementation != _attention.NAME:
        setattr(view._oxgemm_original, _CHOICE, view._attn_implementation)
    return view._oxgemm_original
