"""Materials, loads and meshes that several test files share."""

import numpy as np

import fem


def lame(E, nu, plane_stress=False):
    lam = E * nu / (1 - nu**2) if plane_stress else E * nu / ((1 + nu) * (1 - 2 * nu))
    return {"mu": E / (2 * (1 + nu)), "lam": lam}


def stress(grad_u, mu, lam):
    return mu * (grad_u + grad_u.T) + lam * np.trace(grad_u) * np.eye(len(grad_u))


@fem.density
def hooke(grad_u, mu, lam):
    return np.sum(stress(grad_u, mu, lam) * grad_u) / 2


@fem.density
def neo_hooke(grad_u, mu, lam):
    F = np.eye(len(grad_u)) + grad_u
    lnJ = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F) - len(F)) - mu * lnJ + lam / 2 * lnJ**2


@fem.density
def traction(u, t, force):
    return -t * force @ u


@fem.density
def pull(u, normal, t, size):
    return -t * size * normal @ u


@fem.density
def conduction(grad_T, k):
    return k * grad_T @ grad_T / 2


@fem.element
def bar(X, u, EA):
    L = np.linalg.norm(X[1] - X[0])
    stretched = np.linalg.norm(X[1] + u[1] - X[0] - u[0])
    return EA * (stretched - L) ** 2 / (2 * L)


def mapped(mesh, mapping):
    """The same cells and sets, with the points' columns sent through `mapping`."""
    return fem.Mesh(np.column_stack(mapping(*mesh.points.T)), mesh.cells, mesh.sets)


def distorted(mesh, amount=0.02, seed=0):
    """Every node moved at random."""
    noise = np.random.default_rng(seed).uniform(-amount, amount, mesh.points.shape)
    return fem.Mesh(mesh.points + noise, mesh.cells, mesh.sets)


def cook(n, cell, layers=None):
    counts = (n, n) if layers is None else (n, n, layers)
    return mapped(
        fem.box(counts, cell=cell),
        lambda s, r, *z: (48 * s, 44 * s + r * (44 - 28 * s), *z),
    )


def block(n=2, cell="hexahedron", size=1):
    """A neo-Hookean cube, clamped at xmin."""
    model = fem.Model(fem.box((n, n, n), size=size, cell=cell), u=3)
    model.add(neo_hooke, mu=1.0, lam=5.0, name="rubber")
    model.fix("u", on="xmin")
    return model


def random_state(model, size=0.03, seed=1, **options):
    count = len(model.state().vector)
    return model.state(size * np.random.default_rng(seed).standard_normal(count), **options)


def assert_same_system(one, other, state, rtol=1e-11):
    """Two models assemble the same residual and tangent."""
    (r, K), (r2, K2) = one.assemble(state), other.assemble(state)
    np.testing.assert_allclose(r, r2, rtol=0, atol=rtol * abs(r2).max())
    np.testing.assert_allclose(K.toarray(), K2.toarray(), rtol=0, atol=rtol * abs(K2).max())


def assert_quadratic(residuals):
    """The last iteration that rounding leaves alone squares a relative residual that is small
    already, which no linear convergence to the same tolerance can do."""
    r = np.array(residuals) / max(residuals)
    before, last = r[r > 1e-11][-2:]
    assert last < 1e-4 and last < 10 * before**2, residuals
