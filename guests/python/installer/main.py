"""The steps of `install_packages` that touch the workspace. They run in the sandbox, since cells can plant links.

Usage: main.py STEP JOB. JOB is a JSON file with `names`, `workspace`, `target`, `stage` and perhaps a `project`.
`list` and `add` print packages with their versions, one a line. `has` prints "yes" or "no".
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from installed import Distributions, by_name, canonical, has_node, has_python


def main() -> None:
    step, job = sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes())
    if step == "list":
        lines = versions_to_keep(job["names"])
    elif step == "has":
        lines = ["yes" if has(job) else "no"]
    else:
        lines = add(job)
    print(*sorted(lines), sep="\n")


def versions_to_keep(requirements: list[str]) -> list[str]:
    changing = {name_of(each) for each in requirements if re.search("[<>=]", each)}
    return [f"{name}=={found.version}" for name, found in by_name(sys.path).items() if name not in changing]


def name_of(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement)[0])


def needed_by(requirements: list[str], found: Distributions) -> set[str]:
    """The installed packages that these lead to. A lock file also has those of groups that were not asked for."""
    needed: set[str] = set()
    pending = list(requirements)
    while pending:
        name = name_of(pending.pop())
        if name in found and name not in needed:
            needed.add(name)
            pending += [need for need in found[name].requires or [] if "extra" not in need.partition(";")[2]]
    return needed


def has(job: dict[str, Any]) -> bool:
    project = job.get("project")
    if job["language"] == "python":
        found = by_name(sys.path)
        needed = needed_by(job["names"], found)
        pins = [pin for pin in project["locked"] if name_of(pin) in needed and ";" not in pin] if project else []
        return all(has_python(each, found) for each in [*job["names"], *pins])
    if project:
        from projects import has_tree

        return not job["names"] or has_tree(Path(job["workspace"], project["folder"]), project["digest"])
    return all(has_node(each, [job["workspace"], job["target"]]) for each in job["names"])


def add(job: dict[str, Any]) -> list[str]:
    from adding import add_node, add_python, draft_of
    from projects import add_sources, add_tree

    stage, project = Path(job["stage"]), job.get("project")
    if project and job["language"] == "node":
        return list(add_tree(stage, Path(job["workspace"], project["folder"]), project))
    with draft_of(Path(job["target"])) as draft:
        if job["language"] == "node":
            return list(add_node(stage, draft))
        sources = project["sources"] if project else []
        lines = list(add_python(stage, draft, [source["name"] for source in sources]))
        if sources:
            add_sources(sources, draft)
        return lines


if __name__ == "__main__":
    main()
