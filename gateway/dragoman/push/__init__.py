"""Posts a task's events to its caller's webhooks. The task's log is the outbox, and a webhook is a position in it."""

from dragoman.push.webhooks import Webhooks

__all__ = ["Webhooks"]
