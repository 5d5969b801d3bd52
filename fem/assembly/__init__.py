"""From terms on a mesh to a global residual and a sparse matrix."""
