"""Eigenvalues, singular values and functions of matrices, with exact derivatives at ties."""
