"""What the gateway tells its operator: the log, metrics, traces and traffic."""

from dragoman.telemetry.observer import Telemetry

__all__ = ["Telemetry"]
