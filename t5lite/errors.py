"""The exception that the commands report as a message, without a traceback."""


class UserError(Exception):
    """Invalid input or configuration. The message names the cause and how to correct it."""
