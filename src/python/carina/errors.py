class Error(Exception):
    """The base of Carina's exceptions."""


class RefusedError(Error):
    """A model, a compiled file or an input cannot be handled."""


class UsageError(Error, ValueError):
    """An option is wrong."""


class InternalError(Error):
    """A bug in Carina."""
