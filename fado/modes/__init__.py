"""The interpreters that differentiate: duals, reverse sweeps and series."""
