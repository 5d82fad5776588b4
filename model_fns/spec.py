"""Turns a plain network function into a `model_fn` for `tf.estimator.Estimator`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from model_fns import ModelError, optimizers
from model_fns.layers import BATCH_NORM_MOMENTUM, Layers, scoped
from model_fns.recipe import Recipe

v1 = tf.compat.v1
Modes = tf.estimator.ModeKeys
Network = Callable[[Layers, tf.Tensor], tf.Tensor]
Weights = Mapping[str, np.ndarray]


def build_model_fn(network: Network, default: Recipe = Recipe()) -> Callable[..., Any]:
    """Returns a `model_fn`. Its features are pixels from 0 to 255, bare or under "image".

    Its `params`, all optional:
        classes: how many (10).
        recipe: a `Recipe` (`default`).
        precision: "float32" (the default) or "bfloat16".
        stock_ops: use only plain convolutions (when there is a GPU).
        towers: in how many parts a training batch is computed, side by side (1).
        temperature: divides the logits, to calibrate the probabilities (1).
        initial_weights: a function that returns arrays by variable name, for step 0.
    """

    def model_fn(features: Any, labels: Any, mode: str, params: Any, config: Any) -> Any:
        features = features if isinstance(features, Mapping) else {"image": features}
        params = params or {}
        layers = Layers(
            classes=params.get("classes", 10),
            recipe=params.get("recipe", default),
            training=mode == Modes.TRAIN,
            seed=(config and config.tf_random_seed) or 0,
            dtype=tf.as_dtype(params.get("precision", "float32")),
            stock_ops=params.get("stock_ops", bool(tf.config.list_physical_devices("GPU"))),
        )
        towers = params.get("towers", 1) if layers.training else 1
        parts = enumerate(_split(features["image"], towers))
        by_tower = [_network(network, layers, pixels, tower) for tower, pixels in parts]
        logits = tf.concat(by_tower, 0)
        if "temperature" in params:
            logits /= params["temperature"]
        classes = tf.argmax(logits, axis=1)
        predictions = {"classes": classes, "probabilities": tf.nn.softmax(logits), "logits": logits}
        if mode == Modes.PREDICT:
            predictions["embedding"] = _mean_of_views(layers.embedding, layers.recipe.views)
            return tf.estimator.EstimatorSpec(mode, predictions)

        labels = tf.cast(labels, tf.int64)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        loss = tf.reduce_mean(losses)
        if mode == Modes.EVAL:
            v1.add_to_collection("logits", logits)
            # Estimator's own "loss" is a mean of batch means, which a short last batch skews.
            metrics = {
                "accuracy": v1.metrics.accuracy(labels, classes),
                "mean_loss": v1.metrics.mean(losses),
            }
            return tf.estimator.EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)

        # Tower by tower, so that no backward pass waits for another's forward pass.
        pairs = zip(by_tower, _split(labels, towers), strict=True)
        objective = tf.add_n([_total_loss(*pair, layers.recipe.label_smoothing) for pair in pairs])
        objective /= tf.cast(tf.size(labels), tf.float32)
        if "share" in features:  # workers' parts of a batch can differ in size
            objective *= features["share"]
        _report("accuracy", tf.reduce_mean(tf.cast(tf.equal(classes, labels), tf.float32)))
        return tf.estimator.EstimatorSpec(
            mode,
            predictions,
            loss,
            train_op=_train_op(layers, objective),
            scaffold=_scaffold(layers, params.get("initial_weights")),
        )

    return model_fn


def _split(batch: tf.Tensor, towers: int) -> list[tf.Tensor]:
    """A tower is a pass through the network with a part of the batch, which one core can keep to.

    Cores that share every operation wait for each other after each one, and miss in their caches.
    """
    if towers == 1:
        return [batch]
    count = tf.shape(batch)[0]
    return tf.split(batch, (count + tf.range(towers)[::-1]) // towers, num=towers)


def _total_loss(logits: tf.Tensor, labels: tf.Tensor, smoothing: float) -> tf.Tensor:
    classes = logits.shape[1]
    targets = tf.one_hot(labels, classes, 1 - smoothing + smoothing / classes, smoothing / classes)
    return tf.reduce_sum(
        tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=targets)[0]
    )


@scoped
def _network(network: Network, layers: Layers, pixels: tf.Tensor, tower: int) -> tf.Tensor:
    """Normalises, runs the network, and averages the test-time views."""
    layers.begin_tower(tower)
    recipe = layers.recipe
    images = _normalize(_centre_crop(pixels, recipe.crop), recipe.normalization)
    views = [images] if layers.training else _views(images, recipe)
    logits = tf.cast(network(layers, tf.concat(views, 0)), tf.float32)

    if layers.embedding is None or logits.shape[1:] != [layers.classes]:
        raise ModelError("The network must end in `layers.head`, which gives one logit a class.")
    ours = {variable.name for variable in layers.variables.values()} | {"global_step:0"}
    if foreign := [v.name for v in v1.global_variables() if v.name not in ours]:
        raise ModelError(
            f"The network made {foreign[0]} without `layers`, so it would not be seeded or "
            "updated properly. Make variables with `layers.kernel` and `layers.constant`."
        )
    return _mean_of_views(logits, len(views))


def _mean_of_views(rows: tf.Tensor, views: int) -> tf.Tensor:
    return rows if views == 1 else tf.reduce_mean(tf.reshape(rows, [views, -1, rows.shape[1]]), 0)


def _centre_crop(pixels: tf.Tensor, side: int) -> tf.Tensor:
    _, height, width, _ = pixels.shape
    if not side or side >= min(height, width):
        return pixels
    top, left = (height - side) // 2, (width - side) // 2
    return tf.cast(pixels, tf.float32)[:, top : top + side, left : left + side]


@scoped
def _normalize(pixels: tf.Tensor, normalization: str) -> tf.Tensor:
    images = tf.cast(pixels, tf.float32)
    if normalization == "per_image":
        images -= tf.reduce_mean(images, [1, 2, 3], keepdims=True)
        variance = tf.reduce_mean(tf.square(images), [1, 2, 3], keepdims=True)
        return images * tf.math.rsqrt(tf.maximum(variance, 1 / np.prod(images.shape[1:])))
    return (images - 120) * (1 / 64) if normalization == "centred" else images * (1 / 255)


def _views(images: tf.Tensor, recipe: Recipe) -> list[tf.Tensor]:
    views = [images]
    if recipe.shifted_views:
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [padded[:, :-2, :-2], padded[:, 2:, 2:]]
    if recipe.mirror and recipe.mirrored_views:
        views += [tf.reverse(view, [2]) for view in views]
    return views


def _train_op(layers: Layers, objective: tf.Tensor) -> tf.Operation:
    step = v1.train.get_or_create_global_step()
    done = step.read_value()
    rate = optimizers.scheduled_rate(layers.recipe, done)
    _report("learning_rate", rate)
    optimizer = optimizers.make_optimizer(layers.recipe, rate, layers.dtype)
    gradients = optimizer.compute_gradients(objective, gate_gradients=optimizer.GATE_NONE)
    if dead := [variable.name for gradient, variable in gradients if gradient is None]:
        raise ModelError(f"The network's output does not depend on {', '.join(dead)}.")
    if tf.distribute.has_strategy():  # bfloat16 gradients have no more digits than this to send
        gradients = [(tf.cast(gradient, layers.dtype), v) for gradient, v in gradients]
    with tf.control_dependencies([done]):  # so that the step is read before it advances
        updates = [optimizer.apply_gradients(gradients, global_step=step)]
    if layers.moving_statistics:
        # A plain mean over the first steps, so that the starting values leave no trace.
        weight = tf.maximum(1 - BATCH_NORM_MOMENTUM, 1 / tf.cast(done + 1, tf.float32))
        changes = [(old, (new - old) * weight) for old, new in layers.moving_statistics]
        updates.append(tf.distribute.get_replica_context().merge_call(_add_locally, [changes]))
    return tf.group(updates)


def _add_locally(strategy: Any, changes: list[tuple[tf.Variable, Any]]) -> tf.Operation:
    """Updates batch-norm statistics from this machine's first replica, with no network traffic."""
    return tf.group(
        [
            strategy.extended.update(
                variable,
                lambda copy, value: copy.assign_add(value, read_value=False),
                [strategy.experimental_local_results(change)[0]],
            )
            for variable, change in changes
        ]
    )


def _report(name: str, value: tf.Tensor) -> None:
    """A summary for stock Estimators, and a collection of the same name for hooks."""
    v1.summary.scalar(name, value)
    v1.add_to_collection(name, value)


def _scaffold(layers: Layers, initial_weights: Callable[[], Weights] | None) -> Any:
    def load_initial_weights(_: Any, session: tf.compat.v1.Session) -> None:
        if initial_weights:
            assign_weights(session, [*layers.variables.values()], initial_weights())

    # Every variable is initialised or restored here, so the readiness checks only cost time.
    # Strategies accept no replacement for them.
    nothing_missing = None if tf.distribute.has_strategy() else tf.zeros([0], tf.string)
    return v1.train.Scaffold(
        init_fn=load_initial_weights,
        ready_op=nothing_missing,
        ready_for_local_init_op=nothing_missing,
    )


def assign_weights(
    session: tf.compat.v1.Session, variables: list[tf.Variable], weights: Weights
) -> None:
    """Loads those of `variables` that `weights` names, by feeding their initialisers."""
    feeds, assignments = {}, []
    for variable in variables:
        if (name := variable.name.removesuffix(":0")) in weights:
            for copy in getattr(variable, "values", [variable]):  # one a device, when mirrored
                feeds[copy.initializer.inputs[1]] = weights[name]
                assignments.append(copy.initializer)
    session.run(assignments, feeds)
