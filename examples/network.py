"""Fit y = 2 x1 - 3 x2 + 1 with a small network, by backpropagation and gradient descent."""

import numpy as np

from fado import var

rng = np.random.default_rng(0)
W1, b1 = var(rng.normal(0, 0.5, (2, 8))), var(np.zeros(8))
W2, b2 = var(rng.normal(0, 0.5, 8)), var(0.0)


def network(x):
    return np.tanh(x @ W1 + b1) @ W2 + b2


def error(count):
    """The mean squared error on new random points, as an expression in the weights."""
    x = rng.uniform(-2, 2, (count, 2))
    return np.mean((network(x) - (2 * x[:, 0] - 3 * x[:, 1] + 1)) ** 2)


loss, losses = var(error(150)), []  # one graph serves every epoch
for epoch in range(301):
    loss.backward()
    losses.append(loss())
    for weight in W1, b1, W2, b2:
        weight.set(weight() - 0.03 * weight.grad)
        weight.zero_grad()
    if epoch % 50 == 0:
        print(f"epoch {epoch:3}: loss {loss:.4f}")

unseen = error(1000)()
print(f"on 1,000 unseen points: {unseen:.4f}")
