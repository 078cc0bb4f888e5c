"""The pages' examples that need a framework. docs.test.ts runs the others."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

BLOCK = re.compile(r"^```python\n((?:(?!^```).)*)^```\s*```output\n(.*?)^```$", re.M | re.S)
EXAMPLES = [
    pytest.param(code, output, id=f"{page.name}-{at + 1}")
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    for at, (code, output) in enumerate(BLOCK.findall(page.read_text()))
    if "from cellhost." in code
]


@pytest.mark.parametrize(("code", "output"), EXAMPLES)
def test_an_example_prints_what_its_page_shows(code, output, where, clean_env):
    (where["workspace"] / "example.py").write_text(code)
    command = [sys.executable, "example.py"]
    assert subprocess.check_output(command, cwd=where["workspace"], env=clean_env, text=True, timeout=120) == output
