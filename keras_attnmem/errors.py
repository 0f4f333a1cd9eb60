"""The error for a mistake that the user can put right."""


class InputError(ValueError):
    """A file, option or value cannot be used. The message names the cause and the fix."""
