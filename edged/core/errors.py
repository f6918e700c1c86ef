"""Errors that a user can mend. The command line prints them as one message, with no traceback."""

EXIT_ERROR = 1
EXIT_HARD_STOP = 70
EXIT_TRY_AGAIN = 75
EXIT_BAD_CONFIG = 78


class EdgedError(Exception):
    """Something failed at run time. The message names the cause and holds no secret."""

    exit_code = EXIT_ERROR


class ConfigError(EdgedError):
    """The config cannot be used; trying again will not help."""

    exit_code = EXIT_BAD_CONFIG


class ModelError(EdgedError):
    """A model is missing, damaged or not what it should be."""

    exit_code = EXIT_BAD_CONFIG


class PassingError(EdgedError):
    """The network, a disk or memory is wanting just now. The daemon waits, and tries again."""

    exit_code = EXIT_TRY_AGAIN


class ModelUnavailableError(PassingError, ModelError):
    """A model cannot be fetched or prepared just now."""


class SourceError(EdgedError):
    """A file or camera cannot be read as video."""


class CertificateError(SourceError):
    """A camera shows a certificate that nobody has accepted."""


class HardStopError(EdgedError):
    """A stage under the `hard_stop` policy has failed."""

    exit_code = EXIT_HARD_STOP


def describe_error(error: BaseException, *, brief: bool = False) -> str:
    """Any error as text for a person. One that edged has not worded is named by its type.

    `brief` is for a library's complaint within a sentence or an event: one short line, with no
    type. Not for text that may hold a secret, since one that is cut in two is no longer masked.
    """
    if isinstance(error, EdgedError):
        return str(error)
    if not brief:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split()) or type(error).__name__
    # In onnxruntime's, the cause comes last.
    return text if len(text) <= 300 else f"{text[:95]} ... {text[-200:]}"
