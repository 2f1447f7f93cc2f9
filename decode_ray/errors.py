"""Errors whose message is meant for the user."""


class UserError(Exception):
    """A setting, file or resource cannot be used. The message names it; the command line exits 2."""


class SourceError(UserError):
    """No waveform can be made for this source. A dataset draws another in its place."""


class NoVerdictError(UserError):
    """A record was read, but is not fit to be judged. The message names the cause."""


class RunError(Exception):
    """A run failed through no mistake of the user's, such as a full disk. The command line exits 1."""
