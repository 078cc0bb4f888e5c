"""What newer versions of Python add comes back, and a lazy import stays lazy"""

import itertools
import sys

tickets = itertools.count(5, 2)
next(tickets)
if sys.version_info >= (3, 15):
    exec("lazy import this\nlazy import xml.dom.minidom")
    exec("lazy import os.path as paths\nlazy from fractions import Fraction")
    NOTHING = eval("sentinel('NOTHING', repr='<nothing>')")
    holder = [NOTHING]

# %% restart
assert next(tickets) == 7
if sys.version_info >= (3, 15):
    assert "this" not in sys.modules and holder[0] is NOTHING and repr(NOTHING) == "<nothing>"
    assert eval("""xml.dom.minidom.parseString("<a/>") and paths.basename("a/b") == "b" and Fraction(2, 4) == 0.5""")
