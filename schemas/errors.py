"""The exceptions that are meant for people."""


class UnskewError(Exception):
    """Something that the user can mend. The command line prints its message and no traceback."""


class NewerFormatError(UnskewError):
    """No later record can be trusted to mean what this release thinks."""
