"""The kinds of unknown field: how each is stored, interpolated, updated and shown to a term."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from fem.basis import Basis, CellType, lagrange

MAX_COMPONENTS = 100


@dataclass(frozen=True)
class Field:
    """A field with `components` values at each point.

    `degree` is that of its Lagrange interpolation; by default it is interpolated like the mesh.
    Unless `continuous`, each cell has its own unknowns. `shape(xi)` or `shape(xi, X)` gives other
    shape functions, of shape (nodes,), or (nodes, m) where each node holds m coefficients.
    """

    components: int = 1
    degree: int | None = None
    continuous: bool = True
    shape: Callable[..., Any] | None = None
    coefficients: tuple[int, ...] = field(default=(), repr=False, kw_only=True)

    additive: ClassVar[bool] = True
    """Whether a value is updated by adding to it, and so interpolated linearly."""
    is_transformed: ClassVar[bool] = False
    """Whether `present` does anything."""
    is_global: ClassVar[bool] = False
    takes_constants: ClassVar[bool] = True
    """Whether adding a constant to one component could be a rigid motion."""

    def __post_init__(self) -> None:
        count = self.components
        if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_COMPONENTS:
            raise ValueError(f"a field has 1 to {MAX_COMPONENTS} components, not {count!r}")
        if self.degree is not None:
            lagrange("line", self.degree)
        if self.degree == 0:
            object.__setattr__(self, "continuous", False)

    def placed(self, cell: CellType | None, X: np.ndarray) -> Self:
        """The field with what depends on the mesh filled in, from one cell's nodes."""
        if self.shape is None or cell is None:
            return self
        values = np.asarray(self.shape_functions(cell.nodes.mean(axis=0), X))
        return replace(self, coefficients=values.shape[1:2])

    def shape_functions(self, xi: Any, X: Any) -> Any:
        assert self.shape is not None
        parameters = inspect.signature(self.shape).parameters.values()
        takes_nodes = sum(p.default is p.empty for p in parameters) > 1
        return self.shape(xi, X) if takes_nodes else self.shape(xi)

    def basis(self, cell: CellType) -> Basis:
        return cell.basis if self.degree is None else lagrange(cell.shape, self.degree)

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of the interpolated value."""
        return () if self.components == 1 else (self.components,)

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The shape of what kernels read at one node."""
        return self.coefficients + self.value_shape

    @property
    def unknowns(self) -> int:
        """How many numbers are stored, and solved for, at one node."""
        return self.components * int(np.prod(self.coefficients))

    @property
    def increments(self) -> "Field":
        """The field in which rates and test functions live."""
        return self

    def lift(self, stored: np.ndarray) -> np.ndarray:
        """What kernels read, (sites, width), from what is stored, (sites, unknowns)."""
        return stored

    def store(self, given: np.ndarray) -> np.ndarray:
        """What is stored, from values as a user gives them."""
        return given

    def stored(self, given: Any, sites: int, what: str) -> np.ndarray:
        """A checked, private (sites, unknowns) array from a user's values, or from one for all."""
        values = self.store(np.array(given, dtype=float))
        if not np.isfinite(values).all():
            raise ValueError(f"{what} holds NaN or infinity")
        count = self.unknowns
        if values.shape[:1] == (sites,) and values.size == sites * count:
            return np.ascontiguousarray(values.reshape(sites, count))
        if values.size in (1, count) or values.shape == (sites * count,):
            return np.resize(values, (sites, count))
        raise ValueError(
            f"{what} has the shape {np.shape(given)}, but the field has {count} value(s) at each"
            f" of {sites} nodes: give one row for each node, or one for all"
        )

    def advance(self, stored: np.ndarray, step: np.ndarray) -> np.ndarray:
        return stored + step

    def difference(self, stored: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """The step that `advance` takes from `earlier` to `stored`."""
        return stored - earlier

    def perturb(self, lifted: Any, step: Any) -> Any:
        """`advance` to first order, on what kernels read, for `fado` values."""
        return lifted + step

    def present(self, values: Any) -> Any:
        """Values with any leading axes, as a term or a user sees them."""
        return values

    def interpolate(self, nodal: Any, weights: Any) -> Any:
        """The value at a point, from the values at the nodes and the shape functions there."""
        return np.tensordot(weights, nodal, 1)

    def describe_constant(self, name: str, component: int, space: int) -> str:
        if self.components == space > 1:
            return f"translation of {name} along {'xyz'[component]}"
        return f"a constant added to {name}" + f"[{component}]" * (self.components > 1)

    def rigid_motions(self, X: np.ndarray, turns: np.ndarray) -> np.ndarray | None:
        """The change at positions `X` under each unit spin of `turns`, if the field turns with
        the body: (sites, unknowns, spins)."""
        if self.unknowns != self.components or self.components != X.shape[1]:
            return None
        return np.einsum("sij,nj->nis", turns, X)


@dataclass(frozen=True, init=False)
class Global(Field):
    """Unknowns that belong to the whole model, such as a multiplier or a macroscopic strain."""

    is_global: ClassVar[bool] = True
    takes_constants: ClassVar[bool] = False

    def __init__(self, components: int = 1) -> None:
        super().__init__(components)

    def basis(self, cell: CellType) -> Basis:
        return lagrange(cell.shape, 0)

    def rigid_motions(self, X: np.ndarray, turns: np.ndarray) -> None:
        return None


@dataclass(frozen=True)
class NodalData(Field):
    """A per-node parameter, which arrives like a field but has no unknowns."""

    entry_shape: tuple[int, ...] = ()

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.entry_shape


def as_field(name: str, given: Any) -> Field:
    """A field from itself or from its number of components."""
    if isinstance(given, Field):
        return given
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        return Field(int(given))
    raise TypeError(
        f"the field {name!r} must be a number of components, fem.Field(...), fem.Rotation() or"
        f" fem.Global(...), not {given!r}"
    )
