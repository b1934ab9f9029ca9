"""The one exception for a user's mistake."""


class DPCNNError(ValueError):
    """Bad input or settings. The message names the cause and the cure; the command prints it without a traceback."""
