"""Keeps TensorBoard's graph readable."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import tensorflow as tf

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def scoped(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Groups a function's operations under its name in TensorBoard's graph."""

    @functools.wraps(function)
    def in_scope(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with tf.name_scope(function.__name__.lstrip("_")):
            return function(*arguments, **options)

    return in_scope
