"""Learning-rate schedules, Adam with decoupled weight decay, and Muon."""

import math
from typing import Any

import tensorflow as tf

from model_fns.parts.scopes import scoped
from model_fns.recipe import Recipe

ADAM_SHARE_OF_MUON_RATE = 0.2
SGD_SHARE_OF_MUON_RATE, SGD_MOMENTUM = 0.35, 0.85  # for the sum of a batch's gradients
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients


@scoped
def scheduled_rate(recipe: Recipe, step: tf.Tensor) -> tf.Tensor:
    if recipe.schedule == "constant":
        return tf.constant(recipe.learning_rate)
    done = tf.cast(step, tf.float32)
    rising = (done + 1) / max(math.ceil(recipe.warm_up * recipe.steps), 1)
    falling = (recipe.steps - done) / ((1 - recipe.warm_up) * recipe.steps)
    return recipe.learning_rate * tf.clip_by_value(tf.minimum(rising, falling), 0, 1)


def make_optimizer(
    recipe: Recipe, rate: tf.Tensor, dtype: tf.DType
) -> tf.compat.v1.train.Optimizer:
    if recipe.optimizer == "unit_muon":
        return UnitMuon(recipe, rate, dtype)
    return Muon(recipe, rate, dtype) if recipe.optimizer == "muon" else AdamW(recipe, rate)


class AdamW(tf.compat.v1.train.AdamOptimizer):
    """Adam; kernels also shrink by rate x weight decay a step."""

    def __init__(self, recipe: Recipe, rate: tf.Tensor) -> None:
        super().__init__(rate, recipe.momentum, recipe.beta2)
        self._kept = 1 - rate * recipe.weight_decay if recipe.weight_decay else None

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        grad = tf.cast(grad, tf.float32)
        if self._kept is None or var.shape.rank < 2:
            return super()._resource_apply_dense(grad, var)
        with tf.control_dependencies([grad]):
            decay = var.assign(var * self._kept, read_value=False)
        with tf.control_dependencies([decay]):
            return super()._resource_apply_dense(grad, var)


class Muon(tf.compat.v1.train.AdamOptimizer):
    """Orthogonalised momentum for hidden kernels (Jordan et al., 2024), and Adam for the rest."""

    ROUNDS = 3  # of Newton-Schulz iteration

    def __init__(self, recipe: Recipe, rate: tf.Tensor, dtype: tf.DType) -> None:
        super().__init__(rate * ADAM_SHARE_OF_MUON_RATE, recipe.momentum, recipe.beta2)
        self._recipe, self._rate, self._dtype = recipe, rate, dtype
        self._kept = 1 - rate * recipe.weight_decay

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        super()._create_slots([var for var in var_list if not _is_hidden_kernel(var)])
        for var in filter(_is_hidden_kernel, var_list):
            self._zeros_slot(var, "velocity", "Muon")

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        grad = tf.cast(grad, tf.float32)
        if not _is_hidden_kernel(var):
            return super()._resource_apply_dense(grad, var)
        return self._step(grad, var, self._kept, self._rate)

    def _step(self, grad: tf.Tensor, var: tf.Variable, kept: Any, rate: Any) -> tf.Operation:
        """With Nesterov's momentum."""
        momentum = self._recipe.momentum if _is_hidden_kernel(var) else SGD_MOMENTUM
        slot = self.get_slot(var, "velocity")
        velocity = slot * momentum + grad
        direction = grad + momentum * velocity
        if _is_hidden_kernel(var):
            matrix = tf.reshape(tf.cast(direction, self._dtype), [-1, var.shape[-1]])
            matrix = orthogonalize(matrix, self.ROUNDS)
            direction = tf.cast(tf.reshape(matrix, var.shape), tf.float32)
        return tf.group(
            slot.assign(velocity, read_value=False),
            var.assign(var * kept - direction * rate, read_value=False),
        )


class UnitMuon(Muon):
    """As airbench has it: filters are held to a length of about one, and the rest train by SGD.

    Weight decay is for the rest alone.
    """

    ROUNDS = 4

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "velocity", "Muon")

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        grad = tf.cast(grad, tf.float32)
        if not _is_hidden_kernel(var):
            rate = self._rate * (SGD_SHARE_OF_MUON_RATE * self._recipe.batch_size)
            if var.name.startswith("head/bias"):  # its input of one is far larger than the features
                rate /= 100
            return self._step(grad, var, self._kept, rate)
        to_unit_length = tf.math.rsqrt(2 * tf.nn.l2_loss(var) / var.shape[-1])
        return self._step(grad, var, to_unit_length, self._rate)

    def _finish(self, update_ops: list[tf.Operation], name_scope: str) -> tf.Operation:
        return tf.group(update_ops, name=name_scope)  # without Adam's counters


def orthogonalize(matrix: tf.Tensor, rounds: int) -> tf.Tensor:
    """Moves the singular values of `matrix` towards one, by Newton-Schulz iteration."""
    wide = matrix.shape[0] < matrix.shape[1]
    identity = tf.eye(min(matrix.shape), dtype=matrix.dtype)
    a, b, c = NEWTON_SCHULZ
    for round_ in range(rounds):
        gram = tf.matmul(matrix, matrix, transpose_a=not wide, transpose_b=wide)
        scale = None
        if round_ == 0:
            # The Gram matrix's norm bounds the top singular value more tightly than the
            # matrix's own, which saves a round.
            bound = tf.norm(tf.cast(gram, tf.float32)) + 1e-20
            gram *= tf.cast(1 / bound, gram.dtype)
            scale = tf.cast(tf.math.rsqrt(bound), gram.dtype)
        factor = a * identity + b * gram + c * tf.matmul(gram, gram)
        factor = factor if scale is None else factor * scale
        matrix = tf.matmul(factor, matrix) if wide else tf.matmul(matrix, factor)
    return matrix


def _is_hidden_kernel(var: tf.Variable) -> bool:
    return bool(var.shape.rank > 1 and not var.name.startswith("head/"))
