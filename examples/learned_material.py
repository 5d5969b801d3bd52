"""Train a network as a strain energy, from stresses alone, and use it as a material.

The stresses come from a Gent solid, so that the two can be compared on a stretched, sheared block.
"""

import numpy as np
import scipy.optimize

import fado
import fem

UNITS = 6


def invariants(F):
    """Three measures of strain that are objective, isotropic, and stationary at rest."""
    C, J = F.mT @ F, np.linalg.det(F)
    I1 = np.sum(F * F, axis=(-2, -1))
    I2 = (I1**2 - np.sum(C * C, axis=(-2, -1))) / 2
    return np.stack([I1 * J ** (-2 / 3) - 3, I2 * J ** (-4 / 3) - 3, (J - 1) ** 2], axis=-1)


def gent(F):
    distortion, _, dilation = np.moveaxis(invariants(F), -1, 0)
    return -2.5 * np.log(1 - distortion / 5) + 5 * dilation


def network(F, weights):
    """Squared weights make it rise with each invariant, and it is zero and unstressed at rest."""
    inner, bias, outer = weights[:3] ** 2, weights[3], weights[4] ** 2
    return (np.logaddexp(0, invariants(F) @ inner + bias) - np.logaddexp(0, bias)) @ outer


def stress(energy, F, *weights):
    return fado.grad(lambda F: np.sum(energy(F, *weights)))(F)


def deformations(count):
    """Principal stretches are enough for an isotropic solid."""
    strains = rng.uniform(-0.5, 0.5, (count, 3))
    strains -= 0.85 * strains.mean(axis=1, keepdims=True)
    return np.exp(strains)[:, None] * np.eye(3)


rng = np.random.default_rng(0)
F = deformations(200)
weights = fado.var(rng.normal(0.5, 0.5, (5, UNITS)))
# The loss holds a derivative of the network, so backpropagation takes a second one.
loss = fado.var(np.mean((fado.var(stress, network, F, weights) - stress(gent, F)) ** 2))


def loss_and_gradient(flat):
    weights.set(flat.reshape(5, UNITS))
    weights.zero_grad()
    loss.backward()
    return np.log(loss()), weights.grad.ravel() / loss()


start = weights().ravel()
fit = scipy.optimize.minimize(loss_and_gradient, start, jac=True, options={"maxiter": 150})
trained = fit.x.reshape(5, UNITS)

unseen = deformations(1000)
exact = stress(gent, unseen)
stress_error = np.linalg.norm(stress(network, unseen, trained) - exact) / np.linalg.norm(exact)
print(f"after {fit.nit} steps, the stresses at unseen strains are off by {stress_error:.3%}")


@fem.density
def learned(grad_u, weights):
    return network(np.eye(3) + grad_u, weights)


@fem.density
def reference(grad_u):
    return gent(np.eye(3) + grad_u)


def reaction(material, **parameters):
    model = fem.Model(fem.box((6, 3, 3), size=(2, 1, 1)), u=3)
    model.add(material, **parameters)
    model.fix("u", on="xmin")
    model.fix("u", on="xmax", to=[0.8, 0.5, 0])
    return fem.solve(model, steps=4).reaction("u", on="xmax")


forces = reaction(learned, weights=trained), reaction(reference)
print("reaction with the network:   ", forces[0].round(4) + 0.0)
print("reaction with the Gent solid:", forces[1].round(4) + 0.0)
