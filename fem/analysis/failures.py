"""The ways in which one step can fail."""


class StepFailure(Exception):
    """A step that may succeed if it is smaller."""


class Escape(StepFailure):
    """The loads push a body where no contact or bound will stop it."""
