"""NumPy's functions on Values, as composites of primitives. Importing this registers them."""

from fado.arrays import elementwise, linalg, options, products, reductions, shapes, signals, sparse

__all__ = [
    "elementwise",
    "linalg",
    "options",
    "products",
    "reductions",
    "shapes",
    "signals",
    "sparse",
]
