"""RFC 3339 on the wire, microseconds in the IR."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    """msgspec writes the result as RFC 3339."""
    return _EPOCH + micros * _MICROSECOND


def to_micros(time: datetime | None) -> int:
    if time is None:
        return 0
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
