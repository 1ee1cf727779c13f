"""A session's log file: its format, and how it is written and read. docs/log.md describes it."""

from harness_impl._log._format import FORMAT, LogError
from harness_impl._log._reader import Reader
from harness_impl._log._redaction import MARKER, Redactor, is_redacted
from harness_impl._log._secrets import Secret
from harness_impl._log._writer import Writer

__all__ = ["FORMAT", "MARKER", "LogError", "Reader", "Redactor", "Secret", "Writer", "is_redacted"]
