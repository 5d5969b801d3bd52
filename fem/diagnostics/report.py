"""What `fem.check` found."""

from dataclasses import dataclass

import numpy as np

_TOLERANCE = 1e-6
_TANGENT_TOLERANCE = 1e-5


def _within(error: float | None, tolerance: float = _TOLERANCE) -> bool | None:
    return None if error is None else bool(error <= tolerance)


@dataclass(frozen=True, repr=False)
class Report:
    """Errors are relative. A test that does not apply has the error, and the verdict, None."""

    title: str
    unknowns: int
    rank: int
    rigid_modes: int
    spurious_modes: int
    modes: np.ndarray
    """The spurious zero-energy modes, as rows."""
    rigid_body_error: float | None
    objectivity_error: float | None
    small_strain: bool
    """Whether the term is invariant under linearised rotations, as a small-strain theory is."""
    symmetry_error: float
    tangent_error: float
    patch_error: float | None
    work: float | None
    dissipation: float | None
    """Round a load cycle: the work done on the element, and that less the energy it stores."""
    dissipative: bool | None

    @property
    def rigid_body(self) -> bool | None:
        return _within(self.rigid_body_error)

    @property
    def objective(self) -> bool | None:
        return _within(self.objectivity_error)

    @property
    def symmetric(self) -> bool:
        return bool(_within(self.symmetry_error))

    @property
    def tangent(self) -> bool:
        return bool(_within(self.tangent_error, _TANGENT_TOLERANCE))

    @property
    def patch(self) -> bool | None:
        return _within(self.patch_error)

    @property
    def failures(self) -> list[str]:
        """The names of the tests that failed. An unsymmetric tangent is no fault."""
        verdicts = {
            "spurious_modes": not self.spurious_modes,
            "rigid_body": self.rigid_body,
            "objective": self.small_strain or self.objective,
            "tangent": self.tangent,
            "patch": self.patch,
            "dissipative": self.dissipative,
        }
        return [name for name, verdict in verdicts.items() if verdict is False]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        def line(name: str, title: str, error: float | None, fault: str) -> tuple[str, str, str]:
            if error is None:
                return title, "-", "does not apply"
            failed = name in self.failures
            return title, "FAIL" if failed else "ok", f"error {error:.0e}" + f": {fault}" * failed

        modes = f"{self.rank} of {self.unknowns}, with {self.rigid_modes} rigid"
        modes += f" and {self.spurious_modes} spurious zero-energy modes"
        rows = [
            ("rank", "FAIL" if self.spurious_modes else "ok", modes),
            line("rigid_body", "rigid body", self.rigid_body_error, "a rigid motion causes forces"),
            line("objective", "objectivity", self.objectivity_error, "a finite turn changes it"),
            ("symmetry", "yes" if self.symmetric else "no", f"error {self.symmetry_error:.0e}"),
            line("tangent", "tangent", self.tangent_error, "it differs from finite differences"),
            line("patch", "patch test", self.patch_error, "a uniform state is not reproduced"),
        ]
        if self.small_strain and not self.objective:
            rows[2] = ("objectivity", "no", "small-strain theory: valid for small rotations only")
        if self.work is not None:
            cycle = f"work {self.work:.4g}, dissipation {self.dissipation:.4g}"
            cycle += "" if self.dissipative else ": the element gives out energy"
            rows.append(("load cycle", "ok" if self.dissipative else "FAIL", cycle))
        table = [f"  {title:<12} {verdict:<5} {detail}" for title, verdict, detail in rows]
        return "\n".join([f"{self.title}: {'passes' if self.ok else 'FAILS'}", *table])
