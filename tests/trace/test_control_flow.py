"""Each function is compared with itself run by Python, and its slopes with finite differences."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from support.graphs import in_python, run, traced

import fado
from fado.graph import gradient, jacobian, size

POINTS = np.random.default_rng(0).uniform(-3, 3, (40, 3))
CASES = []


def case(f):
    CASES.append(f)
    return f


@case
def chain_of_ifs(x):
    if x[0] > 1:
        y = np.log(x[0] - 1)
    elif x[1] < 0 and x[2] > 0:
        y = np.sqrt(-x[1] * x[2])
    elif not (x[0] < -2 or -1 < x[1] <= 1):
        y = 3
    else:
        y = x[2] ** 2
    return y * x[1]


@case
def early_returns(x):
    if x[0] < 0:
        if x[1] < 0:
            return 0.0
        x = x * 2
    elif x[2] > 0:
        return math.log(x[2])
    return x @ x


@case
def builtins_and_expressions(x):
    a = max(x[0], x[1], 0.5) * min(x) + max(x, key=abs) + (x[0] > 0 and x[1]) + (x[2] < 0 or 2)
    b = sum(v if v > 0 else v * v for v in x)
    return a + b + any(v > 2 for v in x) + 3 * all([x[0] > 0, True, x[1] > 0]) + bool(x[0] > 1)


CASES.append(lambda x: x[0] ** 3 if x[0] > x[1] else np.sin(x[2]))


def clip_in_place(v, limit):
    for i in range(len(v)):
        if v[i] > limit:
            v[i] = limit + (v[i] - limit) ** 2
            if i:
                return


@case
def mutation_in_helpers_and_views(x):
    A = np.zeros((2, 3))
    A[:] = x
    row = A[1]
    clip_in_place(row, 0.5)
    if x[0] < 0:
        A *= x[1]
        A = A + 1
    return np.sum(A**2) + row @ x


@case
def the_data_choose_which_array_changes(x):
    a, b = x.copy(), 2 * x
    chosen = a if x[0] > 0 else b[::-1]
    chosen[0] += x[1] ** 2
    a *= 3
    return a @ b + chosen @ x


@case
def the_data_choose_which_list_changes(x):
    a, b = [x[0]], [x[1]]
    chosen = a if x[2] > 0 else b
    chosen[0] = chosen[0] * 5
    return a[0] * b[0] ** 2


@dataclass
class Box:
    total: float

    def add(self, v):
        if v > 0:
            self.total += v * v


class Pair(NamedTuple):
    a: float
    b: dict


def pair(v):
    if v > 0:
        return Pair(v, {"box": Box(v * v)})
    return Pair(1.0, {"box": Box(-v)})


@case
def objects_and_closures(x):
    box, count = Box(0.0), 0

    def visit(v):
        nonlocal count
        if v < 1:
            count += 1
        box.add(v)

    for v in x:
        visit(v)
    p = pair(x[0])
    return box.total * count + p.a * p.b["box"].total


@case
def indices_lists_and_strings_that_depend_on_data(x):
    best, kept, kind = 0, [], "small"
    for i in range(3):
        if x[i] > x[best]:
            best = i
        if x[i] > 0:
            kept.append(x[i])
    if x[0] > 2:
        kind = "large"
    return x[best] ** 2 + sum(kept) * len(kind)


@case
def sorting_and_the_largest_entry(x):
    i = np.argmax(x * x)
    return sorted(x)[1] ** 3 * x[(i + 1) % 3]


@case
def a_shape_that_depends_on_data(x):
    y = x[:2] if x[0] > 0 else x
    if x[1] > 0:
        y = x[1:] * 2
    return y @ y


@case
def raising_paths(x):
    if x[0] < -2:
        raise ValueError(f"inverted: {x[0]:.3f}")
    if x[1] > 0:
        return checked_log(x[2])
    return x[0] * x[1]


def checked_log(v):
    if v <= 0:
        raise ArithmeticError
    return np.log(v)


@case
def a_handled_exception(x):
    try:
        return checked_log(x[0]) * x[1]
    except ArithmeticError:
        return x[2] ** 2


@case
def newton_while(x):
    a, y, passes = 1 + x @ x, 1.0, 0
    while abs(y**3 - a) > 1e-14 * a and passes < 60:
        y -= (y**3 - a) / (3 * y**2)
        passes += 1
    return y


@case
def for_with_break_and_else(x):
    y = x.copy()
    for i in range(2, 40, 3):
        y *= 1.1
        if y[0] < 0:
            continue
        y[1] += 0.01 * i
        if y @ y > 30:
            extra = y[2] * i
            break
    else:
        extra = -1.0
    return y @ x + extra


@case
def return_from_a_loop(x):
    v = x
    for _ in range(12):
        v = 0.5 * v + np.sin(v[::-1])
        if v[0] > 1.5:
            return v[1] * x[0]
    raise ValueError("no convergence")


@case
def endless_while_with_return(x):
    y = x[0] ** 2 + 0.1
    while True:
        y = y * 1.7
        if y > 20:
            return y * x[1]


@case
def nested_loops(x):
    total, outer = 0.0, x[0]
    while outer < 3:
        inner = abs(x[1]) + 0.2 + outer**2
        while inner < 9:
            inner = 2 * max(inner, 0.5)
        total, outer = total + inner * x[2], outer + 1
    return total


@case
def a_loop_whose_counter_is_an_index(x):
    y, i = np.concatenate([x, 2 * x, -x]), 0
    while i < 8 and y[i] < 1:
        i += 1
        total = y[i - 1]
    for j in range(9):
        if y[j] > 2.5:
            break
        total = y[j] ** 2
    else:
        total = 0.0
    return total if x[0] < 1 else x[1]


@case
def a_loop_in_a_branch_not_taken(x):
    y, previous = x[0], None
    if y > 0:
        while y < 50:
            y, previous = (2 * y if previous is None else y + previous), y
    return y


@case
def double_buffering(x):
    a, b = abs(x) + 0.1, np.zeros(3)
    for _ in range(12):
        b[:] = 1.5 * a + 0.1 * a[::-1]
        a, b = b, a
        if a[0] > 5:
            break
    return a @ b


@case
def substeps(x):
    count, y = int(2 * abs(x[0])), x[1]
    for i in range(count):
        y += np.sin(y + i) * x[2] / count
    for i in range(3, math.ceil(x[2]), -2):
        y *= 1 + i / 10
    for i in itertools.count(1):
        y /= i
        if abs(y) < 0.1:
            return y


@case
def masks(x):
    y, positive = x.copy(), np.zeros(3, bool)
    y[y < -1] = 0
    y[y > 1] *= x[0]
    if x[1] > 0:
        positive[1] = True
    return y @ y + np.sum(x[positive])


@case
def a_system_by_newton_with_derivatives_from_fado(x):
    z, energy = np.zeros(3), lambda z: np.sum(np.cosh(z)) - z @ x + z[0] * z[1] / 2
    for _ in range(25):
        if np.linalg.norm(residual := fado.grad(energy)(z)) < 1e-14:
            break
        z -= np.linalg.solve(fado.hessian(energy)(z), residual)
    else:
        raise ArithmeticError("no convergence at %g" % z[0])  # noqa: UP031
    return z @ z


TABLE = np.arange(12.0).reshape(3, 4)


@case
def tables(x):
    i, j = int(x[0]), int(abs(x[1]))
    law = [np.sin, lambda v: v * v, np.exp][j]
    modulus, weight = {0: (1.0, x[2]), 1: (2.0, 3.0), 2: (x[1], 5.0)}[j]
    rows = np.outer(x, x)
    row = rows[i]
    other = rows[j]
    row *= 2
    rows += x
    other[1] *= row[1]
    return law(x[2]) * modulus + row @ other + weight * TABLE[j, i] + TABLE[:, i] @ x + rows[j, 0]


namespace = {}
exec("def sourceless(v):\n if v > 0:\n  return max(v, 1) ** 2\n return -v", namespace)
sourceless = namespace["sourceless"]


@case
def helpers_without_source(x):
    y = sourceless(x[0]) + 0.1
    while y < 20:
        y = 2 * y + sourceless(y - 3 + x[1])
    return y


@pytest.mark.parametrize("f", CASES, ids=lambda f: f.__name__)
def test_values_and_derivatives(f):
    y, x = traced(f, (3,))
    np.testing.assert_allclose(run(y, x, POINTS), in_python(f, POINTS), rtol=1e-12)
    steps = 1e-6 * np.eye(3)
    want = np.transpose([in_python(f, POINTS + h) - in_python(f, POINTS - h) for h in steps]) / 2e-6
    slopes = gradient(y, x)
    got = run([slopes, jacobian([y], x)[0]], x, POINTS)
    sound = ~np.isnan(want[:, 0])
    for mode in range(2):
        np.testing.assert_allclose(got[sound, mode], want[sound], rtol=1e-6, atol=1e-6)
    assert np.isnan(got[~sound]).any(axis=2).all()
    changes = [run(slopes, x, POINTS + h) - run(slopes, x, POINTS - h) for h in steps]
    hessians = run(jacobian(slopes, x), x, POINTS)
    np.testing.assert_allclose(hessians[sound], np.stack(changes, 2)[sound] / 2e-6, 1e-5, 1e-5)


def test_many_points_with_branches_and_loops_grow_linearly():
    def element(x):
        total = 0.0
        for strain in x:
            excess, slip = abs(strain) - 1, 0.0
            if excess > 0:
                while abs(residual := excess - slip - np.tanh(slip)) > 1e-13:
                    slip += residual / (2 - np.tanh(slip) ** 2)
            total += (abs(strain) - slip) ** 2
        return total

    (few, _), (many, x) = traced(element, (2,)), traced(element, (16,))
    assert size([many]) <= 8 * size([few]) + 16
    points = np.random.default_rng(1).uniform(-3, 3, (5, 16))
    np.testing.assert_allclose(run(many, x, points), in_python(element, points), rtol=1e-12)
