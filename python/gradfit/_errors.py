"""The package's exceptions and warnings, and the Python spelling of the library's messages."""

import difflib
from collections.abc import Collection, Mapping

# The parts of a C++ `Diagnostic`, each as its text, option and flag value.
Diagnostic = list[tuple[str, str, bool | None]]


class DataWarning(UserWarning):
    """Rows or columns were dropped, or input values are unlike the training data."""


class DivergenceError(ValueError):
    """The learning rate is too large. An estimator's message gives the largest stable rate."""


class FitError(ValueError):
    """The fit diverged, stalled or has no finite optimum. The message starts with the status."""


def format_diagnostic(
    diagnostic: Diagnostic, display_names: Mapping[str, str] | None = None
) -> str:
    """Returns the message with each option spelled as a keyword argument, in backticks.

    With ``display_names``, an option has the name that it maps to, if any, and no backticks.
    """

    def format_part(text: str, option: str, flag_value: bool | None) -> str:
        if not option:
            return text
        keyword = (display_names or {}).get(option, option)
        if flag_value is not None:
            keyword += f"={flag_value}"
        elif text and keyword.isidentifier():  # A display name may be a phrase.
            keyword += f"={text}" if text.isdigit() or text.startswith("'") else f'="{text}"'
        return f"`{keyword}`" if display_names is None else keyword

    return "".join(format_part(*part) for part in diagnostic)


def make_error(diagnostic: Diagnostic) -> ValueError:
    """Returns the exception for a C++ `Error`. `_core` calls this function.

    The exception keeps ``diagnostic`` as an attribute, which is pickled with it on a Dask worker.
    """
    error = ValueError(format_diagnostic(diagnostic))
    vars(error)["_diagnostic"] = diagnostic
    return error


__all__ = ["DataWarning", "DivergenceError", "FitError"]


def describe_unknown_option(name: str, allowed_names: Collection[str]) -> str:
    """Returns the error message for the keyword ``name``, with the nearest of ``allowed_names``."""
    # The default cutoff of 0.6 would suggest unrelated words, such as "average" for "target".
    matches = difflib.get_close_matches(name, allowed_names, n=1, cutoff=0.7)
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    return (
        f"There is no option {name!r} here.{suggestion} Valid options: {', '.join(allowed_names)}."
    )
