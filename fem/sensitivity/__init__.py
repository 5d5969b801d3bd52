"""Terms and states as functions of `fado` values, for derivatives through an analysis."""
