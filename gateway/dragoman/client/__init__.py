"""The Python API. Its names are exported by the package `dragoman`."""

import logging

from dragoman.client.client import Client as Client
from dragoman.client.content import Data as Data
from dragoman.client.content import File as File
from dragoman.client.content import Link as Link
from dragoman.client.embedded import serve as serve
from dragoman.client.exceptions import AuthenticationError as AuthenticationError
from dragoman.client.exceptions import ConflictError as ConflictError
from dragoman.client.exceptions import ContractError as ContractError
from dragoman.client.exceptions import DragomanError as DragomanError
from dragoman.client.exceptions import InsufficientQuotaError as InsufficientQuotaError
from dragoman.client.exceptions import InvalidRequestError as InvalidRequestError
from dragoman.client.exceptions import NotFoundError as NotFoundError
from dragoman.client.exceptions import PermissionDeniedError as PermissionDeniedError
from dragoman.client.exceptions import RateLimitError as RateLimitError
from dragoman.client.exceptions import ServerError as ServerError
from dragoman.client.exceptions import TaskFailedError as TaskFailedError
from dragoman.client.exceptions import TimedOutError as TimedOutError
from dragoman.client.task import Task as Task
from dragoman.client.updates import Chunk as Chunk
from dragoman.client.updates import Progress as Progress
from dragoman.errors import ConfigError as ConfigError

logging.getLogger("dragoman").addHandler(logging.NullHandler())  # a library prints nothing unasked
