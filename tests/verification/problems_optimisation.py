import contextlib
import io
import runpy
import tempfile
from pathlib import Path

from verification.harness import Row, problem

EXAMPLE = Path(__file__).parents[2] / "examples" / "topology_optimisation.py"


@problem("Continuation and optimisation", "MBB beam", "Andreassen et al. (2011)", slow=True)
def mbb_beam():
    """60 x 20 quadrilaterals, as in examples/topology_optimisation.py, with `fado.grad`."""
    quiet = contextlib.redirect_stdout(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
        compliances = runpy.run_path(str(EXAMPLE))["values"]
    yield Row("first compliance", 1007.022, compliances[0], 1e-6)
    yield Row("final compliance", 216.81, compliances[-1], 1e-3)
