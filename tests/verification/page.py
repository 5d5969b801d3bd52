"""Run every reference problem and write docs/verification.md.

python tests/verification/page.py            # all of them
python tests/verification/page.py roof cook  # renew those whose function has such a name
"""

import inspect
import re
import sys
import time
from itertools import groupby
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from verification.harness import every_problem  # noqa: E402

PAGE = TESTS.parent / "docs" / "verification.md"
INTRODUCTION = """# Verification

`python tests/verification/page.py` solves the problems in `tests/verification/` with
`fem.library` and writes this page. The test suite asserts every row.

Published figures are quoted through the source named, and were not read in the original papers.
An error is relative to the reference value, or to the scale shown beside it.
"""


def percent(x):
    return f"{100 * x:.2f}%" if abs(x) >= 5e-5 else f"{x:.0e}" if x else "0"


def section(problem, rows):
    lines = [f"### {problem.title}", "", inspect.getdoc(problem.run) or ""]
    lines += [f"Source: {problem.source}.", ""]
    lines += ["| Quantity | Reference | Ours | Error | Tolerance |", "|---|--:|--:|--:|--:|"]
    for row in rows:
        error = percent(row.error) + (f" of {row.scale:g}" if row.scale else "")
        tolerance = f"{100 * row.tolerance:g}%" if row.tolerance >= 1e-4 else f"{row.tolerance:g}"
        cells = [row.quantity, f"{row.published:.7g}", f"{row.ours:.6g}", error, tolerance]
        lines.append(f"| {' | '.join(cells)}{'' if row.passes else ' **missed**'} |")
    return "\n".join(lines) + "\n"


def written_sections():
    text = PAGE.read_text("utf-8") if PAGE.exists() else ""
    return {
        found[1]: found[0] for found in re.finditer(r"^### (.*)\n(?:\n*[^#\n].*\n)*", text, re.M)
    }


def main(names):
    sections, missed = written_sections() if names else {}, 0
    for problem in every_problem():
        if not names or any(name in problem.run.__name__ for name in names):
            start, rows = time.process_time(), list(problem.run())
            missed += sum(not row.passes for row in rows)
            sections[problem.title] = text = section(problem, rows)
            print(f"{text}({time.process_time() - start:.1f} s of CPU)\n", flush=True)
    parts = [INTRODUCTION]
    for topic, problems in groupby(every_problem(), lambda problem: problem.topic):
        parts += [f"## {topic}\n", *(sections[p.title] for p in problems if p.title in sections)]
    PAGE.write_text("\n".join(parts), encoding="utf-8")
    return f"{missed} figures missed their tolerance" if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
