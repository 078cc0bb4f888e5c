"""numpy arrays that share memory still share it after a restore, and pandas still knows to copy before it writes."""

import operator
import pickle
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .reduction import PROTOCOL, Reduction, Step, Unsaveable, type_name


def reduce_array(array: Any, shared: Callable[[Any, Any], tuple[object, int] | None] | None = None) -> Reduction:
    """`shared` may give the memory and offset to save an array with, where another library could be using it too."""
    numpy = import_module("numpy")
    root, exporter = _owners(array, numpy.ndarray)
    if root is array and array.dtype.hasobject:
        return NotImplemented
    if root is not array:
        if flat(root).dtype.hasobject and not (root.flags.forc and root.dtype == array.dtype):
            raise Unsaveable("a view of an array of objects that has fields or reordered axes")
        memory, offset = root, address(array) - address(root)
    elif found := shared and shared(array, exporter):
        memory, offset = found
    elif exporter is not None:
        memory, offset = exporter, address(array) - address(numpy.frombuffer(exporter, "u1"))
    else:
        return _reduce_owner(array)
    return _reduction(array, memory, offset, array.strides)


def reduce_record(record: Any) -> Reduction:
    """One element of a structured array is a view of it."""
    numpy = import_module("numpy")
    if not isinstance(record.base, numpy.ndarray):
        return NotImplemented
    root, _ = _owners(record.base, numpy.ndarray)
    if root.dtype.hasobject:
        raise Unsaveable("a view of an array of objects that has fields or reordered axes")
    view = (numpy.ndarray, root, address(record) - address(root), (), (), record.dtype, record.flags.writeable)
    return operator.getitem, (Step(make_array, view), ())


def _reduce_owner(array: Any) -> Reduction:
    try:
        elements, strides = flat(array), array.strides
    except Unsaveable:  # Another library's memory, with gaps.
        copy = import_module("numpy").array(array, order="C")
        elements, strides = flat(copy), copy.strides
    # A buffer loads as a bytearray only if it is writable.
    as_it_is = elements.flags.writeable and elements.nbytes
    memory = pickle.PickleBuffer(elements.view("u1")) if as_it_is else bytearray(elements.tobytes())
    return _reduction(array, memory, 0, strides)


def _reduction(array: Any, memory: object, offset: int, strides: tuple[int, ...]) -> Reduction:
    arguments = (type(array), memory, offset, array.shape, strides, array.dtype, array.flags.writeable)
    return make_array, arguments, getattr(array, "__dict__", None), None, None, fill_array


def _owners(array: Any, ndarray: type) -> tuple[Any, object]:
    """The array that `array` is a view of, or itself, and the Python object whose memory that one borrows."""
    root, base = array, array.base
    while isinstance(base, ndarray) or type(base).__name__ == "DummyArray":  # What `as_strided` puts in between.
        root, base = base if isinstance(base, ndarray) else root, base.base  # pyright: ignore[reportAttributeAccessIssue]
    if isinstance(base, memoryview):
        base = base.obj
    return root, base if type_name(type(base)) in ("builtins.bytearray", "array.array", "mmap.mmap") else None


def flat(array: Any) -> Any:
    """An array's elements in the order of its memory, uncopied."""
    ndarray = import_module("numpy").ndarray
    ordered = ndarray.view(array, ndarray).transpose(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    if not ordered.flags.c_contiguous:
        raise Unsaveable("a view of memory that another library owns")
    return ordered.reshape(-1)


def address(array: Any) -> int:
    return array.__array_interface__["data"][0]


def make_array(
    kind: type, memory: Any, offset: int, shape: tuple, strides: tuple, dtype: Any, writeable: bool
) -> object:
    numpy = import_module("numpy")
    if dtype.hasobject:
        start = flat(memory)[offset // dtype.itemsize :]
        array = numpy.lib.stride_tricks.as_strided(start, shape, strides)
        array = array if kind is numpy.ndarray else array.view(kind)
    else:
        if isinstance(memory, numpy.ndarray) and not (memory.flags.forc and memory.flags.writeable):
            memory, offset = memory.base, offset + address(memory) - address(numpy.frombuffer(memory.base, "u1"))
        array = numpy.ndarray.__new__(kind, shape, dtype, memory, offset if 0 not in shape else 0, strides)
    if not writeable:
        array.flags.writeable = False
    return array


def fill_array(array: object, attributes: dict[str, object]) -> None:
    vars(array).update(attributes)


def reduce_block(block: Any) -> Reduction:
    """Frames that share memory until one is written to know of each other through their blocks' `refs`."""
    if not hasattr(block, "refs"):
        return NotImplemented
    return type(block), (block.values, block.mgr_locs, block.ndim, block.refs)


def reduce_index(index: Any) -> Reduction:
    tracker = vars(index).get("_references")
    return NotImplemented if tracker is None else (track_index, (Step(*index.__reduce_ex__(PROTOCOL)), tracker))


def track_index(index: Any, tracker: Any) -> object:
    index._references = tracker
    tracker.add_index_reference(index)
    return index


# By the name of any class in a value's MRO.
RULES = {
    "numpy.ndarray": reduce_array,
    "numpy.void": reduce_record,
    "pandas.core.internals.blocks.Block": reduce_block,
    "pandas.core.internals.managers.SingleBlockManager": lambda one: (type(one), (one.blocks[0], one.axes[0])),
    "pandas.core.indexes.base.Index": reduce_index,
    "pandas.Index": reduce_index,
    "pandas._libs.internals.BlockPlacement": lambda placement: (type(placement), (placement.indexer,)),
    "pandas._libs.internals.BlockValuesRefs": lambda tracker: (type(tracker), ()),
}
