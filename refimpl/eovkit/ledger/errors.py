"""Errors, by whose fault they are."""


class EovkitError(Exception):
    """Something that the user can act on. Its text names the place and the cause."""


class InputError(EovkitError):
    """A file or argument is unusable."""


class ToolError(EovkitError):
    """An outside tool is missing or failed."""


class StepError(Exception):
    """A driver took a step that the protocol does not allow in this state."""
