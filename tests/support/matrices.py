"""Finite-element matrices assembled by hand with NumPy, for testing the linear solvers alone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from fem.basis import cell, quadrature, shape
from fem.linear import Layout, create_solver
from fem.mesh import box


@dataclass
class Problem:
    K: sparse.csr_array
    fixed: np.ndarray
    layout: Layout
    b: np.ndarray
    symmetric: bool = True

    def solver(self, choice=None):
        solver = create_solver(choice, self.layout)
        solver.update(self.K, self.fixed, self.symmetric)
        return solver

    def free_part(self):
        free = np.flatnonzero(~self.fixed)
        return self.K[free][:, free]

    def reference(self, transpose="N"):
        x = np.zeros(len(self.b))
        x[~self.fixed] = splu(self.free_part().tocsc()).solve(self.b[~self.fixed], transpose)
        return x

    def residual(self, x):
        free = ~self.fixed
        return np.linalg.norm((self.b - self.K @ x)[free]) / np.linalg.norm(self.b[free])

    def with_values(self, values, **changes):
        K = sparse.csr_array((values, self.K.indices, self.K.indptr), self.K.shape)
        return replace(self, K=K, **changes)

    def rescaled(self, rows, columns):
        """In other units: the equations times `rows`, and the unknowns over `columns`."""
        values = self.K.data * np.repeat(rows, np.diff(self.K.indptr)) * columns[self.K.indices]
        return self.with_values(values, b=self.b * rows)


def error(x, expected):
    return np.linalg.norm(x - expected) / np.linalg.norm(expected)


def assemble(unknowns, local, size):
    """A matrix from each element's unknowns and dense matrix. Zeros stay in the pattern."""
    rows, columns = np.broadcast_arrays(unknowns[:, :, None], unknowns[:, None, :])
    local = np.broadcast_to(local, rows.shape)
    return sparse.coo_array((local.ravel(), (rows.ravel(), columns.ravel())), (size, size)).tocsr()


def by_node(cells, block):
    return (cells[:, :, None] * block + np.arange(block)).reshape(len(cells), -1)


def rigid_motions(points):
    count, dim = points.shape
    motions = [np.tile(axis, (count, 1)) for axis in np.eye(dim)]
    for i, j in zip(*np.triu_indices(dim, 1)):
        motions.append(
            np.outer(points[:, i], np.eye(dim)[j]) - np.outer(points[:, j], np.eye(dim)[i])
        )
    return np.column_stack([motion.ravel() for motion in motions])


def plain_layout(points, block=1, fields=None, modes=None, dim=None, corners=None):
    size = len(points) * block
    fields = np.zeros(size, int) if fields is None else fields
    modes = np.tile(np.eye(block), (len(points), 1)) if modes is None else modes
    return Layout(
        size, block, fields, points, dim or points.shape[1], lambda: modes, lambda: corners
    )


def _geometry(mesh):
    """The cells, shape functions, their gradients and the weights at the quadrature points."""
    ((name, cells),) = mesh.cells.items()
    xi, weights = quadrature(name, 2 * cell(name).order - 2 * (name[:3] in ("tet", "tri")))
    N, dN = shape(name, xi)
    J = np.einsum("eai,qaj->eqij", mesh.points[cells], dN, optimize=True)
    return cells, N, dN @ np.linalg.inv(J), np.linalg.det(J) * weights, xi


def _corners(mesh):
    ((name, cells),) = mesh.cells.items()
    kind = cell(name)
    if kind.order == 1:
        return None
    weights = shape(kind.shape, kind.nodes)[0]
    nodes, first = np.unique(cells, return_index=True)
    owner, local = np.divmod(first, cells.shape[1])
    columns = np.unique(cells[:, : kind.corners], return_inverse=True)[1].reshape(len(cells), -1)
    where = np.repeat(nodes, kind.corners), columns[owner].ravel()
    matrix = sparse.csr_array((weights[local].ravel().round(12), where))
    matrix.eliminate_zeros()
    return matrix


def _clamped(points, block):
    return np.repeat(points[:, 0] <= points[:, 0].min() + 1e-9 * np.ptp(points[:, 0]), block)


def solid(mesh, nu=0.3, young=lambda X: 1.0):
    """Linear elasticity under its own weight, clamped where x is least."""
    cells, N, G, w, _ = _geometry(mesh)
    points, dim = mesh.points, mesh.dim
    load = np.zeros(points.shape)
    load[:, -1] = -np.bincount(cells.ravel(), (w @ N).ravel())
    w = w * np.reshape(young(points[cells].mean(axis=1)), (-1, 1))
    flat = G.reshape(*w.shape, -1)
    GG = ((flat * w[:, :, None]).transpose(0, 2, 1) @ flat).reshape(
        len(cells), -1, dim, N.shape[1], dim
    )
    shear = GG.transpose(0, 1, 4, 3, 2) + np.einsum("eakbk,ij->eaibj", GG, np.eye(dim))
    local = (shear / 2 + nu / (1 - 2 * nu) * GG) / (1 + nu)
    K = assemble(by_node(cells, dim), local.reshape(len(cells), flat.shape[2], -1), points.size)
    layout = plain_layout(points, dim, modes=rigid_motions(points), corners=_corners(mesh))
    return Problem(K, _clamped(points, dim), layout, load.ravel())


def diffusion(mesh, wind=0.0, reaction=0.0):
    """-div grad u + wind du/dx + reaction u = 1, with u = 0 where x is least."""
    cells, N, G, w, _ = _geometry(mesh)
    local = np.einsum("eq,eqai,eqbi->eab", w, G, G, optimize=True)
    local += N.T @ (w[:, :, None] * (wind * G[..., 0] + reaction * N))
    K, b = assemble(cells, local, len(mesh.points)), np.bincount(cells.ravel(), (w @ N).ravel())
    layout = plain_layout(mesh.points, corners=_corners(mesh))
    return Problem(K, _clamped(mesh.points, 1), layout, b, symmetric=not wind)


def incompressible(counts, compliance=0.0):
    """Taylor-Hood elasticity with the pressures first, so a naive order meets zero pivots."""
    linear = box(counts, cell="quad" if len(counts) == 2 else "hexahedron")
    mesh = linear.with_order(2)
    cells, _, G, w, xi = _geometry(mesh)
    ((name, corners),) = linear.cells.items()
    shear, M, count = solid(mesh, nu=0.0), shape(name, xi)[0], len(linear.points)
    divergence = np.einsum("eq,qp,eqai->epai", w, M, G).reshape(len(cells), M.shape[1], -1)
    mass = -compliance * np.einsum("eq,qp,qr->epr", w, M, M)
    zeros = np.zeros((len(cells), divergence.shape[2], divergence.shape[2]))
    local = np.block([[mass, divergence], [divergence.transpose(0, 2, 1), zeros]])
    unknowns = np.hstack([corners, count + by_node(cells, mesh.dim)])
    K = assemble(unknowns, local, count + len(shear.b))
    K = K + sparse.block_diag([sparse.csr_array((count, count)), shear.K], "csr")
    points = np.vstack([linear.points, np.repeat(mesh.points, mesh.dim, axis=0)])
    fields = (np.arange(len(points)) >= count).astype(int)
    modes = sparse.block_diag([np.ones((count, 1)), rigid_motions(mesh.points)]).toarray()
    fixed, b = np.append(np.zeros(count, bool), shear.fixed), np.append(np.zeros(count), shear.b)
    return Problem(K, fixed, plain_layout(points, 1, fields, modes), b)


def cantilever(count, length=1.0):
    """Euler-Bernoulli, with EI = 1 and a unit force at the tip, which moves by length^3 / 3."""
    h = length / count
    local = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    local = local * np.outer([1, h, 1, h], [1, h, 1, h]) / h**3
    cells = np.arange(count)[:, None] + np.arange(2)
    K, index = assemble(by_node(cells, 2), local, 2 * count + 2), np.arange(2 * count + 2)
    layout = plain_layout(np.linspace(0, length, count + 1)[:, None], 2, fields=index % 2)
    return Problem(K, index < 2, layout, 1.0 * (index == 2 * count))


def shell(count, thickness):
    """A flat shell with six unknowns to a node: membrane, Mindlin bending and a drilling spring.

    It is a unit square with E = 1 and nu = 0, under a unit pressure.
    """
    mesh = box((count, count), cell="quad")
    cells, _, G, w, _ = _geometry(mesh)
    membrane = solid(box((1, 1), size=1 / count, cell="quad"), nu=0.0)
    order = by_node(box((1, 1), cell="quad").cells["quad"], 2)[0]
    plane = membrane.K.toarray()[np.ix_(order, order)]
    local, own = np.zeros((24, 24)), np.arange(24).reshape(4, 6)
    local[np.ix_(own[:, :2].ravel(), own[:, :2].ravel())] = thickness * plane
    local[np.ix_(own[:, 3:5].ravel(), own[:, 3:5].ravel())] = thickness**3 / 12 * plane
    local[own[:, 5], own[:, 5]] = 1e-3 * thickness**3
    for axis in range(2):
        across = mesh.points[cells[0], 1 - axis]
        for side in (across == across.min(), across == across.max()):
            strain = np.zeros((4, 6))
            strain[side, 2] = np.sign(G[0, 0, side, axis]) * count
            strain[side, 3 + axis] = 0.5
            local += thickness / 6 * w[0].sum() * np.outer(strain, strain)
    points = np.column_stack([mesh.points, np.zeros(len(mesh.points))])
    index = np.arange(6 * len(points))
    layout = plain_layout(points, 6, fields=index % 6 // 3, dim=2)
    K = assemble(by_node(cells, 6), local, len(index))
    return Problem(K, _clamped(points, 6), layout, np.kron(diffusion(mesh).b, np.eye(6)[2]))
