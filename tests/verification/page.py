"""Run every reference problem and write docs/verification.md.

python tests/verification/page.py            # all of them
python tests/verification/page.py roof cook  # only print those whose function has such a name
"""

import inspect
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from verification.harness import every_problem  # noqa: E402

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


def main(names):
    parts, topic, missed = [INTRODUCTION], None, 0
    for problem in every_problem():
        if names and not any(name in problem.run.__name__ for name in names):
            continue
        start = time.process_time()
        rows = list(problem.run())
        missed += sum(not row.passes for row in rows)
        if problem.topic != topic:
            topic = problem.topic
            parts.append(f"## {topic}\n")
        parts.append(section(problem, rows))
        print(f"{parts[-1]}({time.process_time() - start:.1f} s of CPU)\n", flush=True)
    if not names:
        (TESTS.parent / "docs" / "verification.md").write_text("\n".join(parts), encoding="utf-8")
    return f"{missed} figures missed their tolerance" if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
