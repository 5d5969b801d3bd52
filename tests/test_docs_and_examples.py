"""Every Python block of the manual runs, and so does every example."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
QUICK_EXAMPLES = {"bracket"}


def relative(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=relative
)
def test_page_runs(page, run_page):
    assert run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(path, marks=() if path.stem in QUICK_EXAMPLES else pytest.mark.slow)
        for path in sorted((ROOT / "examples").glob("*.py"))
    ],
    ids=relative,
)
def test_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    names = runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
    if script.stem == "bracket":
        # Each of 16,000 nodes may keep a residual, within rtol = 1e-8 in the norm.
        assert names["state"].reaction("u", on="bolts") == pytest.approx(
            -names["force"], abs=60e-8 * 16000**0.5
        )
        assert {path.name for path in (tmp_path / "results").iterdir()} == {
            "bracket.vtu",
            "bracket.png",
        }
