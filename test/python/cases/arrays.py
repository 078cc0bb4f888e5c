"""numpy arrays are writable and their views still share memory; pandas copies stay apart"""

import numpy as np
import pandas as pd

grid = np.arange(120_000.0).reshape(400, 300).copy()
column, flipped, as_bytes = grid[:, 1], grid[::-1].T, grid.view("u1")
windows = np.lib.stride_tricks.sliding_window_view(grid[0], 3)
raw = bytearray(16)
borrowed = np.frombuffer(raw, "i4", offset=4)
words = np.array(["a", None, [1], "d"], dtype=object)
odd = words[::-2]
frozen = np.ones(3)
thawed = frozen[1:]
frozen.flags.writeable = False
assorted = [
    np.asfortranarray(grid[:2, :3]),
    np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0) + 1,
    np.array(5),
    np.zeros((0, 3)),
    grid[5:5],
    np.array(["2020-01-01", "2021-01-01"], "M8[D]")[1:],
    np.array(["é", "abc"]),
    np.array(["é", "abc"], np.dtypes.StringDType()),
    np.rec.array([(1, 2.0)], names="a,b"),
    np.ma.array([1, 2], mask=[0, 1]),
    np.matrix([[1, 2]]),
    np.frombuffer(b"abcd", "u1"),
    np.broadcast_to(np.arange(2), (2, 2)),
    np.float32(1.5),
    np.add,
]
shown = repr(assorted)
mapped = np.memmap("mapped.bin", "u1", "w+", shape=4)
of_mapped = np.asarray(mapped)[1:]

frame = pd.DataFrame({"n": [1, 2, 3], "s": ["a", "b", None], "t": pd.date_range("2020", periods=3, tz="UTC")})
frame["c"] = frame["s"].astype("category")
frame["m"] = pd.array([1, None, 3], "Int64")
renamed, series = frame.rename(columns=str.upper), frame["n"]
source = pd.Series([1, 2, 3])
labels = pd.Index(source)
grouped = frame.groupby(["s", "n"]).size()
text = frame.to_csv() + grouped.to_csv()
np.random.seed(3)
generator = np.random.default_rng(1)
generator.random()
table_of_records = __import__("numpy").zeros(2, dtype=[("a", "i4")])
record = table_of_records[1]

# %% restart: mapped of_mapped
assert repr(assorted) == shown and assorted[0].flags.f_contiguous
grid[0, 1] = -1
assert column[0] == flipped[1, -1] == windows[0, 1] == -1 and np.shares_memory(as_bytes, grid) and column.base is grid
borrowed[0] = 1
words[1] = "b"
thawed[0] = 2
assert raw[4] == 1 and list(odd) == ["d", "b"] and frozen[1] == 2 and not frozen.flags.writeable

assert frame.to_csv() + grouped.to_csv() == text
renamed.loc[0, "N"] = 10
series.iloc[1] = 20
frame.loc[2, ["n", "s"]] = [30, "z"]
source.iloc[0] = 9
assert (list(frame["n"]), list(renamed["N"]), list(series)) == ([1, 2, 30], [10, 2, 3], [1, 20, 3])
assert renamed["S"].isna()[2] and list(labels) == [1, 2, 3]
assert np.random.rand() == np.random.RandomState(3).rand()
assert generator.random() == np.random.default_rng(1).random(2)[1]
record["a"] = 3
assert table_of_records.tolist() == [(0,), (3,)]
