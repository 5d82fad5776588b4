"""Turns a plain network function into a `model_fn` for `tf.estimator.Estimator`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from model_fns import ModelError
from model_fns.layers import BATCH_NORM_MOMENTUM, Layers, scoped
from model_fns.objective import Objective
from model_fns.parts import optimizers, views
from model_fns.recipe import Recipe

v1 = tf.compat.v1
Modes = tf.estimator.ModeKeys
Network = Callable[[Layers, tf.Tensor], tf.Tensor]
Weights = Mapping[str, np.ndarray]


def build_model_fn(network: Network, default: Recipe = Recipe()) -> Callable[..., Any]:
    """Returns a `model_fn`. Its features are pixels from 0 to 255, bare or under "image".

    Given the features "embedding" instead, it runs the head alone.

    Its `params`, all optional:
        classes: how many (10).
        recipe: a `Recipe` (`default`).
        objective: an `Objective` (one label an image), or a `MultiLabel`.
        precision: "float32" (the default) or "bfloat16".
        stock_ops: use only plain convolutions (when there is a GPU).
        towers: in how many parts a training batch is computed, side by side (1).
        fixed_weights: in PREDICT, what follows from the weights alone is a local variable (False).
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
            fixed_weights=mode == Modes.PREDICT and params.get("fixed_weights", False),
        )
        towers = params.get("towers", 1) if layers.training else 1
        inputs = features["embedding"] if "embedding" in features else features["image"]
        orientations = (
            _split(features["orientation"], towers)
            if "orientation" in features
            else [None] * towers
        )
        parts = enumerate(zip(_split(inputs, towers), orientations, strict=True))
        by_tower = [_network(network, layers, *part, tower) for tower, part in parts]
        logits = tf.concat(by_tower, 0)
        objective = params.get("objective", Objective())
        if "temperature" in params:
            logits = objective.calibrated(logits, params["temperature"])
        predictions = objective.predictions(logits)
        if mode == Modes.PREDICT:
            return tf.estimator.EstimatorSpec(mode, predictions | {"embedding": layers.embedding})

        labels = tf.cast(labels, tf.int64)
        losses, hits = objective.losses(logits, labels), objective.hits(predictions, labels)
        if mode == Modes.EVAL:
            v1.add_to_collection("logits", logits)
            loss = tf.reduce_mean(losses * features.get("share", 1.0))  # see `eval_input_fn`
            metrics = {"accuracy": v1.metrics.mean(hits), "mean_loss": v1.metrics.mean(losses)}
            return tf.estimator.EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)

        # Tower by tower, so that no backward pass waits for another's forward pass.
        pairs = zip(by_tower, _split(labels, towers), strict=True)
        smoothing = layers.recipe.label_smoothing
        to_lower = tf.add_n([objective.training_loss(*pair, smoothing) for pair in pairs])
        to_lower /= tf.cast(tf.shape(labels)[0], tf.float32)
        if "share" in features:  # workers' parts of a batch can differ in size
            to_lower *= tf.reduce_mean(features["share"])
        _report("accuracy", tf.reduce_mean(hits))
        return tf.estimator.EstimatorSpec(
            mode,
            predictions,
            tf.reduce_mean(losses),
            train_op=_train_op(layers, to_lower),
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


@scoped
def _network(
    network: Network, layers: Layers, inputs: tf.Tensor, orientations: tf.Tensor | None, tower: int
) -> tf.Tensor:
    """Logits, from images or from the embeddings that the network gave for them earlier."""
    layers.begin_tower(tower)
    recipe = layers.recipe
    if inputs.shape.rank == 2:
        return layers.head(inputs)
    images = views.prepare(inputs, recipe)
    shown = [(images, 0)] if layers.training else views.views_of(images, recipe)
    logits = tf.cast(network(layers, tf.concat([view for view, _ in shown], 0)), tf.float32)

    if layers.embedding is None or logits.shape[1:] != [layers.classes]:
        raise ModelError("The network must end in `layers.head`, which gives one logit a class.")
    ours = {variable.name for variable in layers.variables.values()} | {"global_step:0"}
    if foreign := [v.name for v in v1.global_variables() if v.name not in ours]:
        raise ModelError(
            f"The network made {foreign[0]} without `layers`, so it would not be seeded or "
            "updated properly. Make variables with `layers.kernel` and `layers.constant`."
        )
    if recipe.oriented_head and orientations is not None:
        logits += views.corrections(layers, orientations)
    elif recipe.oriented_head and any(number for _, number in shown):
        logits += views.corrections(layers, [number for _, number in shown])
    layers.embedding = views.mean_of_views(layers.embedding, len(shown))
    return views.mean_of_views(logits, len(shown))


def _train_op(layers: Layers, to_lower: tf.Tensor) -> tf.Operation:
    step = v1.train.get_or_create_global_step()
    done = step.read_value()
    rate = optimizers.scheduled_rate(layers.recipe, done)
    _report("learning_rate", rate)
    optimizer = optimizers.make_optimizer(layers.recipe, rate, layers.dtype)
    gradients = optimizer.compute_gradients(to_lower, gate_gradients=optimizer.GATE_NONE)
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
