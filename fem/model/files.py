"""States on disk during a long run: restart files, and series for ParaView."""

from typing import Any

from fem import io
from fem.model import archive, export
from fem.model.model import Model
from fem.model.state import State, Step


def load(path: Any, model: Model) -> State:
    """The state that `state.save` wrote, for a model that is built as it was then."""
    if not isinstance(model, Model):
        raise TypeError(f"load takes a path and a fem.Model, not {type(model).__name__}")
    setup = model.setup()
    parts = archive.read(path, setup)
    residuals = tuple(parts.pop("residuals"))
    log = [Step(parts["frame"].t, residuals)] if residuals else []
    return State(setup, log=log, log_length=len(log), **parts)


class TimeSeries(io.TimeSeries):
    """A `.pvd` file and a folder of steps, which is complete after every step.

    Pass it as `each_step=`, or call it with states. `outputs` are as for `state.write`. A run that
    starts from a later state keeps the steps in the file that led there.
    """

    def __init__(self, path: Any, /, **outputs: Any) -> None:
        super().__init__(path)
        self._outputs = outputs

    def __call__(self, state: State) -> None:
        if "path number" in state.resume:  # along a path, t may turn back
            t = float(state.resume["path number"])
            began = t - 1
        else:
            t, began = state.t, float(state.resume.get("began", state.t - state.frame.dt))
        if not self.times and began > 0:
            self.keep(min(began, t - 1e-12 * abs(t)))
        self.add(t, *export.contents(state, self._outputs))
