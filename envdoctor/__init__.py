"""Says whether a machine's accelerator stack really works and, if not, names the cause and the cure."""

from envdoctor.errors import UsageError

TYPE_CHECKING = False  # Not from typing, which the job's PYTHONPATH may still shadow at this point
if TYPE_CHECKING:
    from envdoctor.api import Report, check
    from envdoctor.log_api import LogReport, explain

__all__ = ["LogReport", "Report", "UsageError", "check", "explain"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Load the rules on first use, so that `envdoctor --help` and plug-ins do not pay for them."""
    if name not in __all__:
        raise AttributeError(f"module 'envdoctor' has no attribute {name!r}")
    if name in ("LogReport", "explain"):
        from envdoctor import log_api

        return getattr(log_api, name)
    from envdoctor import api

    return getattr(api, name)
