"""data, aliases and cycles come back as they were"""

import array, collections, datetime, decimal, fractions, io, pathlib, re, types, uuid, weakref

rows = [1, 2.5, None, "é\ud83d", b"\x00", 10**40, 1j]
same = rows
index = {"rows": rows}
index["self"] = index
knot = ([],)
knot[0].append(knot)
everything = globals()
keys = index.keys()
proxy = types.MappingProxyType(index)
counts = collections.defaultdict(lambda: 7)
assorted = [
    collections.Counter("aab"),
    collections.deque([1, 2], maxlen=2),
    datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc),
    decimal.Decimal("1.10"),
    fractions.Fraction(1, 3),
    pathlib.Path("a/b"),
    re.compile("a+", re.I),
    uuid.UUID(int=5),
    array.array("d", [1.5]),
    range(3),
    types.SimpleNamespace(a=1),
    (type(None), types.FunctionType, Ellipsis, len),
]
shown = repr(assorted)
half_read = iter([1, 2, 3])
next(half_read)
buffer = io.StringIO("one\ntwo\n")
buffer.readline()
target = {1}
weak = weakref.ref(target)
by_name = weakref.WeakValueDictionary(a=target)
sentinel = object()
holder = [sentinel]
add = rows.append
big = "x" * 300_000 + "é"
blob = bytearray(9_000_000)
import math

missing = float("nan")
by_nan = {math.nan: 1, missing: 2}
order = list(globals())

# %% restart
assert same is rows and index["rows"] is rows and index["self"] is index and knot[0][0] is knot
assert rows == [1, 2.5, None, "é\ud83d", b"\x00", 10**40, 1j]
assert everything is globals()
index["new"] = 1
assert "new" in keys and proxy["new"] == 1
assert counts["x"] == 7 and repr(assorted) == shown
assert list(half_read) == [2, 3] and buffer.read() == "two\n"
assert weak() is target and by_name["a"] is target and holder[0] is sentinel
assert (by_nan[math.nan], by_nan[missing], len(by_nan)) == (1, 2, 2)
add(9)
assert rows[-1] == 9
assert big == "x" * 300_000 + "é" and blob == bytearray(9_000_000)
assert [name for name in globals() if name in order and name[0] != "_"] == [n for n in order if n[0] != "_"]
