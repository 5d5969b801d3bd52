import pytest
from verification.harness import every_problem


def test_titles_tell_the_problems_apart():
    titles = [problem.title for problem in every_problem()]
    assert len(set(titles)) == len(titles)


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(p, id=p.run.__name__, marks=[pytest.mark.slow] * p.slow)
        for p in every_problem()
    ],
)
def test_problem(problem):
    rows = list(problem.run())
    assert rows
    assert [row for row in rows if not row.passes] == []
