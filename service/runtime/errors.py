"""The reasons to refuse a request. Any layer raises them, and the API gives each its status."""

from oddframe.models.core.errors import UserError

NO_SUCH_CAMERA = "there is no such camera; it may have been removed"
NO_SUCH_ALERT = "there is no such alert; it may have been deleted for its age"


class Unauthorized(UserError):
    """The token is missing or wrong."""


class TooManyRequests(UserError):
    """Too many requests, or too many wrong tokens from one address."""


class Forbidden(UserError):
    """The token is good, but does not allow this."""


class NotFound(UserError):
    """The thing does not exist, or is hidden from this token."""


class Conflict(UserError):
    """The request is well formed, but the present state does not allow it."""


class StaleWrite(UserError):
    """The setting has changed since the client read it."""
