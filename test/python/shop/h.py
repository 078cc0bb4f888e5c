"""A workspace's module, with state of every usual kind."""

import dataclasses
import enum
import functools
import itertools
import random
import sqlite3
import threading
import uuid
from collections import Counter, defaultdict, deque

RATE = 0
CONFIG = {"dry_run": False, "limits": {"daily": 5}}
LIMITS = CONFIG["limits"]
ROWS = [{"id": n, "tags": []} for n in range(4)]
REGISTRY = {}
NOTHING = object()
TOKEN = uuid.uuid4().hex
recent = deque(maxlen=3)
by_kind = defaultdict(list)
dice = random.Random(1)
db = sqlite3.connect(":memory:", check_same_thread=False)
db.execute("create table t (n)")
_ids = itertools.count(1)
_lazy = None


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


@dataclasses.dataclass
class Settings:
    size: Size = Size.SMALL
    notes: list = dataclasses.field(default_factory=list)


class Cache:
    made = 0
    kinds = []

    def __init__(self):
        Cache.made += 1
        self._lock = threading.Lock()
        self.hits = Counter()

    def __init_subclass__(cls):
        Cache.kinds.append(cls)

    def hit(self, key):
        with self._lock:
            self.hits[key] += 1


settings = Settings()
cache = Cache()
hit = cache.hit


def set_rate(rate):
    global RATE
    RATE = rate


def tax(amount):
    return amount * RATE


def next_id():
    return next(_ids)


def lazy():
    global _lazy
    if _lazy is None:
        _lazy = []
    return _lazy


def register(function):
    REGISTRY[function.__name__] = function
    return function


def remember(item, seen=[]):
    seen.append(item)
    return list(seen)


def counted(function):
    calls = 0

    @functools.wraps(function)
    def wrapper():
        nonlocal calls
        calls += 1
        wrapper.last = calls
        return calls

    return wrapper


@counted
def ping():
    pass


def _ticker():
    n = 0

    def tick(by=1):
        nonlocal n
        n += by
        return n

    return tick


tick = _ticker()


@functools.singledispatch
def show(value):
    return "any"


@functools.cache
def shared():
    return []
