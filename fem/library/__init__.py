"""Ready-made materials, elements and loads, written with the public interface alone."""
