"""The layers that networks are written in: float32 weights, and compute in `dtype`."""

import collections
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from model_fns import ModelError
from model_fns.parts import spectral
from model_fns.parts.depthwise import fixed_depthwise
from model_fns.parts.initializers import initial_kernel
from model_fns.parts.lrn import lrn
from model_fns.parts.scopes import scoped
from model_fns.recipe import Recipe

v1 = tf.compat.v1

BATCH_NORM_EPSILON = 1e-5
BATCH_NORM_MOMENTUM = 0.9
MAX_KERNEL_WEIGHTS = 2**28  # 1 GiB, and several times that in training


@dataclass
class Layers:
    """One pass through a network. Layers are named by kind and order unless given a name."""

    classes: int
    recipe: Recipe
    training: bool
    seed: int
    dtype: tf.DType
    stock_ops: bool  # only plain convolutions: for exports, GPUs and single images
    fixed_weights: bool = False  # they are loaded once, before the local variables are made
    variables: dict[str, tf.Variable] = field(default_factory=dict)
    moving_statistics: list[tuple[tf.Variable, tf.Tensor]] = field(default_factory=list)
    embedding: tf.Tensor | None = None  # what the head reads
    _tower: int = 0
    _has_variables: bool = False
    _counts: collections.Counter[str] = field(default_factory=collections.Counter)
    _prepared: dict[object, tf.Tensor] = field(default_factory=dict)

    def begin_tower(self, tower: int) -> None:
        """Starts another pass with the same variables, for another part of the batch."""
        self._tower, self._has_variables = tower, self._has_variables or tower > 0
        self._counts.clear()

    def again(self) -> "Layers":
        """For a pass that shares nothing but the variables."""
        fresh: dict[str, Any] = {"_counts": collections.Counter(), "_prepared": {}}
        return replace(self, moving_statistics=[], _has_variables=True, **fresh)

    @scoped
    def conv(
        self,
        x: tf.Tensor,
        filters: int,
        size: int,
        *,
        pool: int = 0,
        padding: str = "SAME",
    ) -> tf.Tensor:
        """A convolution with bias and ReLU, then a max pool of side `pool` and stride 2."""
        name = self._name("conv")
        kernel = self.kernel(name, [size, size, x.shape[-1], filters])
        halve = pool == 2 and (padding == "VALID" or x.shape[1] % 2 == x.shape[2] % 2 == 0)
        x = self.convolve(x, kernel, padding=padding, halve=halve)
        if pool and not halve:  # pooling first gives the same, with a quarter of the work after it
            x = self.max_pool(x, pool, padding)
        return tf.nn.relu(self.add_bias(name, x))

    @scoped
    def convolve(
        self,
        x: tf.Tensor,
        kernel: tf.Tensor,
        *,
        stride: int = 1,
        padding: str = "SAME",
        halve: bool = False,  # by a 2 x 2 max pool
        then: Callable[[tf.Tensor], tf.Tensor] = lambda x: x,  # may treat only the channels apart
    ) -> tf.Tensor:
        """A bare convolution, by the fastest route. What follows it can share that route."""
        size, kernel = kernel.shape[0], kernel if tf.is_tensor(kernel) else tf.constant(kernel)
        _require_side(x, (size if padding == "VALID" else 1) + int(halve))
        x, kernel = tf.cast(x, self.dtype), self._once(tf.cast, kernel, self.dtype)
        margin = size // 2 if padding == "SAME" else 0
        ordinary = size % 2 == 1 and kernel.shape[1:3] == [size, x.shape[-1]]  # square, ungrouped
        plain = self.stock_ops or stride > 1 or size == 1 or not ordinary
        if plain or not spectral.pays(x, kernel, margin, self.recipe.batch_size, self.training):
            x = tf.nn.conv2d(x, kernel, stride, padding)
            return then(self.max_pool(x, 2, "VALID") if halve else x)
        terms = self._once(spectral.transform_kernel, kernel, *x.shape[1:3], margin)
        x = spectral.convolve(spectral.batch_inside(x), terms, size, margin)
        x = spectral.max_pool(x) if halve else x
        if self.training:
            return spectral.batch_first(then(x))
        return then(spectral.batch_first(x))  # so that the graph has the usual maps to look at

    @scoped
    def depthwise(
        self, x: tf.Tensor, kernel: tf.Tensor, *, stride: int = 1, padding: str = "SAME"
    ) -> tf.Tensor:
        """Convolves each channel by itself, with a kernel of [size, size, channels, 1].

        In fine-tuning the kernel gets no gradient, which would cost more than all the others.
        """
        x, kernel = tf.cast(x, self.dtype), self._once(tf.cast, kernel, self.dtype)
        if self.training and self.recipe.approach == "fine-tune":
            return fixed_depthwise(x, kernel, stride, padding)
        return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding)

    def max_pool(self, x: tf.Tensor, size: int, padding: str = "SAME") -> tf.Tensor:
        if padding == "VALID":
            _require_side(x, size)
        return tf.nn.max_pool2d(x, size, 2, padding)

    @scoped
    def lrn(self, x: tf.Tensor) -> tf.Tensor:
        return lrn(x, self.training)

    @scoped
    def dense(self, x: tf.Tensor, units: int, *, relu: bool = True, name: str = "") -> tf.Tensor:
        """A dense layer over the flattened input."""
        name, x = name or self._name("dense"), tf.cast(_flatten(x), self.dtype)
        kernel = self.kernel(name, [x.shape[-1], units])
        x = self.add_bias(name, tf.matmul(x, self._once(tf.cast, kernel, x.dtype)))
        return tf.nn.relu(x) if relu else x

    @scoped
    def head(self, x: tf.Tensor, *, gain: float = 0.1) -> tf.Tensor:
        """The last layer: one float32 logit a class."""
        self.embedding = x = tf.cast(_flatten(x), tf.float32)
        if self.recipe.approach == "frozen":  # nothing below can adapt its scale to the head
            x -= self.constant("head/mean", x.shape[-1:], 0, trainable=False)
            x *= self.constant("head/gain", x.shape[-1:], 1, trainable=False)
        kernel = self.kernel("head", [x.shape[-1], self.classes], gain=gain)
        return self.add_bias("head", tf.matmul(x, kernel))

    @scoped
    def dropout(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """Dropout whose mask is a function of the seed, the step and the replica."""
        if not self.training:
            return x
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        position = v1.train.get_global_step() + tf.cast(replica + self._tower, tf.int64) * 2**40
        seed = tf.stack([self._seed(self._name("dropout")), position])
        kept = tf.random.stateless_uniform(tf.shape(x), seed) >= rate
        return x * (tf.cast(kept, x.dtype) * (1 / (1 - rate)))

    @scoped
    def batch_norm(self, x: tf.Tensor, name: str = "", *, learn_scale: bool = True) -> tf.Tensor:
        if x.shape.rank == 2:
            return _flatten(self.batch_norm(x[:, None, None], name, learn_scale=learn_scale))
        name = name or self._name("norm")
        scale, bias, *moving = self.norm_variables(name, x.shape[-1], learn_scale=learn_scale)
        known = (None, None) if self.training else moving
        x, *of_batch = v1.nn.fused_batch_norm(
            x, scale, bias, *known, epsilon=BATCH_NORM_EPSILON, is_training=self.training
        )
        if self.training and not self._tower:
            self.moving_statistics += zip(moving, of_batch, strict=True)
        return x

    def add_bias(self, layer: str, x: tf.Tensor, *, trainable: bool = True) -> tf.Tensor:
        start = 0.1 if self.recipe.initializer == "normal_0.1" else 0.0
        bias = self.constant(f"{layer}/bias", x.shape[-1:], start, trainable=trainable)
        return tf.nn.bias_add(x, tf.cast(bias, x.dtype))

    def norm_variables(
        self, name: str, channels: int, *, trainable: bool = True, learn_scale: bool = True
    ) -> tuple[tf.Variable, ...]:
        """Batch norm's scale, bias, moving mean and moving variance."""
        shape = [channels]
        return (
            self.constant(f"{name}/scale", shape, 1, trainable=trainable)
            if learn_scale
            else tf.ones(shape),
            self.constant(f"{name}/bias", shape, 0, trainable=trainable),
            self.constant(f"{name}/mean", shape, 0, trainable=False),
            self.constant(f"{name}/variance", shape, 1, trainable=False),
        )

    def kernel(
        self, layer: str, shape: Sequence[int], *, gain: float = 2.0, trainable: bool = True
    ) -> tf.Variable:
        """A random kernel. With the `fan_in` initialiser its variance is `gain` / fan-in."""
        name = f"{layer}/kernel"
        if math.prod(shape) > MAX_KERNEL_WEIGHTS:
            raise ModelError(
                f"On images this large, {name} would have {math.prod(shape):,} weights. "
                "Lower --image_size, or use --model=fastnet."
            )

        def initial_value(*_: object, **__: object) -> tf.Tensor:
            return initial_kernel(self.recipe.initializer, shape, gain, self._seed(name))

        return self._variable(name, shape, initial_value, trainable)

    def constant(
        self, name: str, shape: Sequence[int], value: float, *, trainable: bool = True
    ) -> tf.Variable:
        """A variable that starts with `value` everywhere."""
        return self._variable(name, shape, v1.constant_initializer(value), trainable)

    def derived(self, value: tf.Tensor) -> tf.Tensor:
        """Something made of weights alone. Where they cannot change, it is computed only once."""
        if not self.fixed_weights:
            return value
        local = [v1.GraphKeys.LOCAL_VARIABLES]
        return v1.Variable(value, trainable=False, collections=local, use_resource=True).value()

    def _variable(
        self, name: str, shape: Sequence[int], initializer: object, trainable: bool
    ) -> tf.Variable:
        if self.recipe.approach == "frozen" and not name.startswith("head/"):
            trainable = False
        if not self._has_variables or name not in self.variables:
            self.variables[name] = v1.get_variable(
                name, shape, tf.float32, initializer, trainable=trainable, use_resource=True
            )
        return self.variables[name]

    def _once(
        self, prepare: Callable[..., tf.Tensor], kernel: tf.Tensor, *more: object
    ) -> tf.Tensor:
        """Towers share the work on a kernel, and so that on its gradient."""
        key = (prepare, kernel.ref(), *more)
        if key not in self._prepared:
            self._prepared[key] = prepare(kernel, *more)
        return self._prepared[key]

    def _name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}{self._counts[kind]}"

    def _seed(self, name: str) -> int:
        return self.seed << 32 | zlib.crc32(name.encode()) | 1 << 62


def _flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, math.prod(x.shape[1:])])


def _require_side(x: tf.Tensor, size: int) -> None:
    if min(x.shape[1:3]) < size:
        raise ModelError("The images are too small for this network. Raise --image_size.")
