"""Pickle a family that holds the user's functions, which may be lambdas or closures."""

import pickle
from collections.abc import Callable
from typing import Any


def reduce_with_functions(make: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """A `__reduce__` for what `make(*arguments)` gives."""
    import cloudpickle

    return _rebuild, (make, cloudpickle.dumps(arguments))


def _rebuild(make: Callable[..., Any], arguments: bytes) -> Any:
    return make(*pickle.loads(arguments))
