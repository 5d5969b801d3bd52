"""The one generator of element loops: gather, evaluate, contract, condense and scatter."""

from fem.kernel.form import Derivatives, Factors, Form, Group, Source
from fem.kernel.generate import element_kernel

__all__ = ["Derivatives", "Factors", "Form", "Group", "Source", "element_kernel"]
