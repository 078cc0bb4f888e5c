"""Each value is judged by making it on the other side from the same source."""

import dataclasses
import datetime
import pickle

import cellhost
import pandas
import pytest

IMPORTS = """
import collections, datetime, decimal, fractions, pathlib, uuid, zoneinfo
PARIS = zoneinfo.ZoneInfo("Europe/Paris")
"""
STANDARD = [
    "None, True, 'é\\u2028\\ud800', b'\\0\\xff', bytearray(b'a'), b''",
    "[12.0, -0.0, 1e300, 1e-320, 0.1, float('nan'), float('-inf'), 2**53 + 1, -2**70, 3 - 2j]",
    "{'10': 1, '2': 2, 'a': {3: 'int', (1, 2): 'tuple', None: 0, 1.5: b'x'}, '__proto__': {'x': 1}}",
    "[{'py/tuple': [1]}, {'py/': 1, 'b': 2}, {'$set': {'a_b': 1}}, {}]",
    "((), (1, (2,)), {1, 2}, frozenset({'a'}), set(), range(1, 10, 3))",
    "collections.OrderedDict(b=1, a=2), collections.Counter('aab'), collections.deque([1], 3)",
    "datetime.date(1, 2, 3), datetime.time(4, 5, 6, 7), datetime.timedelta(-1, 2, 3), datetime.datetime(2027, 1, 3)",
    "[datetime.datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=fold) for fold in (0, 1)]",
    "datetime.datetime(2027, 1, 3, tzinfo=datetime.timezone(datetime.timedelta(hours=-3.5)))",
    "datetime.time(1, tzinfo=datetime.timezone(datetime.timedelta(hours=-5), '[EST]')), {1: 'int', '1': 'str'}",
    "datetime.datetime(2027, 1, 3, tzinfo=datetime.timezone(datetime.timedelta(0), 'Europe/Paris'))",
    "decimal.Decimal('1.10'), decimal.Decimal('NaN'), fractions.Fraction(-1, 3), uuid.UUID(int=5), pathlib.Path('a/b')",
]


@pytest.fixture(scope="module")
def both(runtime):
    """A session and a scope here that have the same imports. The tool `swap` trades values between them."""
    scope = {}

    def swap(value):
        scope["received"] = value
        return scope["sent"]

    with runtime.open(tools=[swap]) as session:
        yield session, scope


def cross(both, source, check):
    """`check` compares `got` with `made`, which each side makes for itself."""
    session, scope = both
    exec(source, scope)
    scope["sent"] = scope["made"]
    session.set("given", scope["made"])
    cell = session.run(f"{source}\nfor got in given, tools.swap(value=made):\n    {check}\nresult = made")
    assert cell.status == "ok", cell.text
    for got in session.get("made"), scope["received"], cell.result:
        exec(check, {**scope, "got": got})


@pytest.mark.parametrize("source", STANDARD)
def test_standard_values_cross_whole(both, source):
    cross(both, f"{IMPORTS}made = {source}", "assert repr(got) == repr(made), got")


def test_an_integer_longer_than_python_prints(both):
    cross(both, "made = [-7**9000]", "assert got == made")


@pytest.mark.parametrize(
    "source",
    [
        "np.arange(6, dtype='>u2').reshape(2, 3).T",
        "np.array([np.nan, -0.0, np.inf], 'f4')",
        "np.array(['2027-01-03T00:00:00.000000001', 'NaT'], 'M8[ns]')",
        "np.array([['a', 'bé']])",
        "np.array([(1, 'x', 2**62)], [('a', 'i1'), ('b', 'U3'), ('c', 'M8[ns]')])",
        "np.array([[1], (2.0,), None], object)",
        "np.zeros((0, 3), bool)",
        "np.array(5)",
        "np.longdouble(1) / 3",
        "np.ones(2, np.clongdouble)",
        "np.datetime64('2027-01-03', 'ns')",
    ],
)
def test_arrays_cross_whole(both, source):
    check = "assert (repr(got), got.dtype) == (repr(made), made.dtype) and (not got.ndim or got.flags.writeable), got"
    cross(both, f"import numpy as np\nmade = {source}", check)


@pytest.mark.parametrize(
    "source",
    [
        "pd.DataFrame({'i': [2**62 + 1, 0], 'f': [float('nan'), 12.0], 's': ['a', None], 'b': [True, False]})",
        "pd.DataFrame([[1, 'a'], [2, 'b']], columns=['x', 'x'], index=[5, 5]).astype(object)",
        "pd.DataFrame({'c': pd.Categorical(['b', None], ['b', 'a'], ordered=True), 'cut': pd.cut([1, 5], 2)})",
        "pd.DataFrame({k: pd.array([1, None], k) for k in ('Int8', 'Float64', 'boolean', 'int64[pyarrow]')})",
        "pd.Series([decimal.Decimal('1.10'), None], dtype=pd.ArrowDtype(pa.decimal128(7, 2))).to_frame()",
        "pd.DataFrame({'s': pd.array(['a', None], 'string'), 'o': [decimal.Decimal('1.10'), (1, b'x')]})",
        "pd.DataFrame({'t': pd.date_range('2026-10-25', periods=4, freq='h', tz='Europe/Paris', unit='ns')})",
        "pd.DataFrame({'d': pd.to_timedelta([1, None], 's')}, pd.date_range('2027', periods=2, freq='W', tz='UTC'))",
        "pd.DataFrame({'p': pd.period_range('2027', periods=2, freq='M')}, pd.period_range('2020', '2021', freq='Y'))",
        "pd.DataFrame({'k': list('aab'), 'j': [1, 2, 1], 'v': [1.0, 2, 3]}).groupby(['k', 'j']).agg(['sum', 'max'])",
        "pd.DataFrame({'a': [1, 2, 3]})[::2].rename_axis('row')",
        "pd.DataFrame()",
        "pd.DataFrame(index=['a'])",
    ],
)
def test_frames_cross_whole(both, source):
    check = "pd.testing.assert_frame_equal(got, made, check_exact=True, check_index_type=True)"
    cross(both, f"import decimal, pandas as pd, pyarrow as pa\nmade = {source}", check)


def test_series_scalars_and_polars_cross(both):
    scalars = "pd.Timestamp(1, tz='Asia/Tokyo'), pd.Timedelta(1), pd.NA, pd.NaT, pd.Interval(0, 1), pd.Period('2027Q1')"
    made = f"pd.Series([1.0], ['a'], name=(1, 2)), pl.DataFrame({{'a': [[1], None]}}), pl.Series('s', [1]), {scalars}"
    cross(both, f"import pandas as pd, polars as pl\nmade = {made}", "assert repr(got) == repr(made), got")


@dataclasses.dataclass
class Order:
    id: int


def test_what_cannot_cross_raises_and_changes_nothing(runtime):
    itself = []
    itself.append(itself)
    with runtime.open(tools={"take": lambda value: 1, "give": lambda: object()}) as session:
        session.set("x", 1)
        for value in object(), [print], Order(1), itself, (n for n in ()):
            with pytest.raises(cellhost.CellhostError, match="x cannot be sent"):
                session.set("x", value)
        assert session.get("x") == 1
        cell = session.run("result = thing = {'a': object()}")
        for read in lambda: session.get("thing"), lambda: cell.result:
            with pytest.raises(cellhost.CellhostError, match="object cannot cross"):
                read()
        assert "argument of take cannot be sent" in session.run("tools.take(value=thing)").error.message
        assert "give ran, but its result cannot be sent" in session.run("tools.give()").error.message
        assert (session.get("nothing"), session.get("nothing", 5)) == (None, 5)


def test_a_zone_of_dateutil_keeps_its_summer_time(session):
    session.set("days", pandas.Series(pandas.date_range("2027-07-01", periods=1, tz="dateutil/Europe/Paris")))
    assert session.run("days[0].isoformat()").repr == "'2027-07-01T00:00:00+02:00'"


def test_an_index_does_not_cross_without_its_holidays(session):
    days = pandas.bdate_range("2027-01-04", periods=2, freq="C", holidays=["2027-01-06"])
    with pytest.raises(cellhost.CellhostError, match="its own calendar"):
        session.set("days", days)


def test_a_timestamp_fits_a_datetime_parameter(runtime):
    def day_of(when: datetime.datetime) -> int:
        return when.day

    with runtime.open(tools=[day_of]) as session:
        code = "import pandas as pd; [tools.day_of(when=pd.Timestamp('2027-01-04', tz=tz)) for tz in (None, 'UTC')]"
        assert session.run(code).repr == "[4, 4]"


def test_a_guest_cannot_have_its_pickle_loaded(session, tmp_path):
    canary = tmp_path / "canary"

    class Bomb:
        def __reduce__(self):
            return canary.touch, ()

    session.set("bomb", pickle.dumps(Bomb()))
    forged = session.run("""
import io, numpy, sys
from numpy.lib import format
file = io.BytesIO()
format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (1,)})
tagged = __import__("importlib").import_module("cellhost_guest.values.tagged")
payload = {"py/numpy.npy": tagged.encode(file.getvalue() + bomb)}
tagged.encode = lambda value: payload
""")
    assert forged.status == "ok", forged.text
    with pytest.raises(cellhost.CellhostError, match="allow_pickle"):
        session.get("bomb")
    assert not canary.exists()


def test_a_javascript_cell_gets_plain_json(runtime):
    with runtime.open(language="javascript", tools={"pair": lambda: (1, {2: 3.0})}) as session:
        session.set("x", (1, {"a"}))
        assert session.run("result = [x, await tools.pair()]").result == [[1, ["a"]], [1, {"2": 3}]]
        with pytest.raises(cellhost.CellhostError, match="lose digits"):
            session.set("x", 2**60)


def test_values_are_masked_recorded_and_replayed(where):
    import pandas

    data = bytes.fromhex("fbed78d79e76ebbdbf") * 3  # In base64 it holds +14155526, like a phone number.
    frame = pandas.DataFrame({"who": ["ann@example.com"], "n": [12.0]})
    with cellhost.Runtime(**where, pii=True, tools={"rows": lambda: (frame, data, 4111111111111111111 + 2)}) as runtime:
        with runtime.open() as session:
            session.set("own", (frame, 2**70))
            cell = session.run("rows, data, _ = tools.rows(); result = rows.who[0][:7], data, own[1]")
            assert cell.result == ("[EMAIL_", data, 2**70)
        assert runtime.replay(session.run_id).matched
    records = [path for path in (where["state_dir"] / "runs").rglob("*") if path.is_file()]
    assert records and not any(b"ann@" in path.read_bytes() for path in records)
