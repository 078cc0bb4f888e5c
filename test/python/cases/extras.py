"""what a plain pickle drops or detaches without failing comes back"""

import argparse, collections, datetime, decimal, weakref


class Money(decimal.Decimal):
    unit = "USD"


class Day(datetime.date):
    __slots__ = ("tag",)


class Tally(collections.Counter):
    def __init__(self, *items):
        super().__init__(*items)
        self._rounds = 0


class Node:
    pass


price, day, tally = Money("1.5"), Day(2020, 1, 1), Tally("aab")
price.unit, day.tag, tally._rounds = Money("2"), [day], 3
price.unit.unit = "EUR"
root = Node()
root.kid = Node()
root.kid.parent, dead = weakref.proxy(root), weakref.proxy(Node())
options = vars(arguments := argparse.Namespace(rate=1))
table = {"a": 1, "b": 2, "c": 3}
pairs, backwards = iter(table.items()), reversed(table)
next(pairs), next(backwards)
error = ValueError()
error.__cause__ = KeyError("why")
numbers = {1, 2, 3, 9, 17, 25, 33}
numbers -= {1, 2, 3}
groups = [numbers, {n * 7919 % 10007 for n in range(300)}, *({n**3 * k for n in range(40)} for k in range(1, 9))]
orders = [list(group) for group in groups]
assert orders != [list(set(order)) for order in orders]

# %% restart
assert price.unit.unit == "EUR" and day.tag[0] is day and tally._rounds == 3
root.kid.parent.mark = options["rate"] = table["b"] = 5
assert root.mark == arguments.rate == 5 and type(dead) is weakref.ProxyType
assert list(pairs) == [("b", 5), ("c", 3)] and list(backwards) == ["b", "a"]
assert error.__cause__.args == ("why",) and error.__suppress_context__
assert [list(group) for group in groups] == orders
