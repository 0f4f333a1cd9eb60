"""The error for a mistake that the user can put right."""


class InputError(ValueError):
    """A file, option or value cannot be used. The message names the cause and the fix."""


def reason(error: Exception) -> str:
    """What went wrong with a file, in the system's words and without its error number."""
    return str(getattr(error, "strerror", None) or getattr(error, "message", error))
