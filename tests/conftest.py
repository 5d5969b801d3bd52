import os
import re
import runpy

import pytest

# Parallel test processes would otherwise compete with their own BLAS threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def run_page(tmp_path_factory):
    """Runs a page's Python blocks as one script, once, and returns its names."""
    namespaces = {}

    def run(page):
        if page not in namespaces:
            text, script = page.read_text("utf-8"), ""
            for block in re.finditer(r"^```python\n(.*?)^```", text, flags=re.S | re.M):
                # Blank lines keep a traceback's line numbers those of the page.
                script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n"))
                script += block[1]
            folder = tmp_path_factory.mktemp("page")
            (folder / f"{page.stem}.py").write_text(script, "utf-8")
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                namespaces[page] = runpy.run_path(str(folder / f"{page.stem}.py"))
        return namespaces[page]

    return run
