"""One exception for each status of the C API. The message is the library's."""


class Error(Exception):
    """The base of all that Assay raises."""


class BadArgumentError(Error, ValueError):
    """The call is wrong: an unknown name, a missing input, a closed session."""


class BadFileError(Error, OSError):
    """A file cannot be opened, or is not what it should be."""


class BadModelError(Error, ValueError):
    """The model contradicts itself or its format."""


class BadInputError(Error, ValueError):
    """A tensor's type, shape or values do not suit the model."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond this build of Assay."""


class NoResourcesError(Error, MemoryError):
    """Out of memory, threads or disk space."""


class InternalError(Error, RuntimeError):
    """A bug in Assay."""


class CancelledError(Error):
    """A run was cancelled, or timed out."""


BY_STATUS: dict[int, type[Error]] = {
    1: BadArgumentError,
    2: BadFileError,
    3: BadModelError,
    4: BadInputError,
    5: UnsupportedError,
    6: NoResourcesError,
    7: InternalError,
    8: CancelledError,
}
