"""The errors that a user can correct. Each states the value, the requirement and the remedy."""

from w2s.core.messages import find_parameters


class W2SError(Exception):
    """The base class of every error that a user can correct."""

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that the message refers to."""
        return find_parameters(str(self))


class SettingError(W2SError, ValueError):
    """An option or argument is invalid for any input. The command exits with status 2."""


class InputError(W2SError):
    """An image, model or other input cannot be used. The command exits with status 1."""


class DamagedFileError(InputError):
    """An image file is truncated or corrupt, or is not in the format that its suffix names."""


class UnsupportedFileError(InputError):
    """An image file has a format, content or size that w2s does not read."""


class OutputError(W2SError):
    """A result cannot be written. The command exits with status 1."""


class MissingExtraError(W2SError, ImportError):
    """`job` requires an optional dependency group, `extra`, that is not installed."""

    def __init__(self, job: str, extra: str) -> None:
        super().__init__(
            f"{job} requires the '{extra}' extra. In the w2s directory, run: "
            f'pip install ".[{extra}]"'
        )


def check_format_version(
    source: object, version: int, max_version: int, error_type: type[W2SError] = InputError
) -> None:
    """Raise `error_type` if `source` has a format `version` above `max_version`."""
    if version > max_version:
        raise error_type(
            f"{source} has format version {version}, but this w2s reads versions up to "
            f"{max_version}. Update w2s."
        )
