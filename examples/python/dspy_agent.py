"""An RLM finds the complaints in 10 MB of reviews. The models are scripted, so it needs no key.

For a real one, use `dspy.LM("provider/model")` in place of each `DummyLM`.
"""

import os

# Otherwise litellm downloads its price list when it is imported.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

import cellhost
import dspy
from cellhost.dspy import Interpreter
from dspy.utils import DummyLM

REVIEWS = "city,stars,text\n" + "Oslo,5,Came on time and well packed\n" * 280_000 + "Bern,1,The box was torn\n" * 3
STEPS = [
    "import io, pandas as pd\nframe = pd.read_csv(io.StringIO(reviews))\nprint(frame.stars.value_counts())",
    "bad = frame[frame.stars < 3]\nsummary = llm_query('Sum these up: ' + '; '.join(bad.text))\nprint(summary)",
    "SUBMIT(city=bad.city.mode()[0], complaints=len(bad), reason=summary.splitlines()[1])",
]

with cellhost.Runtime() as runtime:
    rlm = dspy.RLM(
        "reviews -> city, complaints: int, reason",
        sub_lm=DummyLM([{"summary": "The parcels arrive torn."}]),
        interpreter_factory=Interpreter.factory(runtime),
    )
    with dspy.context(lm=DummyLM([{"plan": "Look further.", "code": code} for code in STEPS])):
        found = rlm(reviews=REVIEWS)

print(f"Read {len(REVIEWS) // 10**6} MB. {found.city} has {found.complaints} complaints: {found.reason}")
