"""Turns a plain network function into a `model_fn` for `tf.estimator.Estimator`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from model_fns import ModelError, Weights
from model_fns.layers import BATCH_NORM_MOMENTUM, Layers
from model_fns.objective import Objective
from model_fns.parts import optimizers, passes
from model_fns.parts.passes import Network
from model_fns.recipe import SMALL_ZOOM, Recipe

v1 = tf.compat.v1
Modes = tf.estimator.ModeKeys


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
        objective = params.get("objective", Objective())
        inputs = features["embedding"] if "embedding" in features else features["image"]
        if mode == Modes.TRAIN:
            batch = _Batch(inputs, tf.cast(labels, tf.int64), features, params.get("towers", 1))
            return _training_spec(network, layers, objective, batch, params.get("initial_weights"))

        logits = passes.answering_logits(network, layers, inputs)
        if "temperature" in params:
            logits = objective.calibrated(logits, params["temperature"])
        predictions = objective.predictions(logits)
        if mode == Modes.PREDICT:
            return tf.estimator.EstimatorSpec(mode, predictions | {"embedding": layers.embedding})

        labels = tf.cast(labels, tf.int64)
        losses, hits = objective.losses(logits, labels), objective.hits(predictions, labels)
        v1.add_to_collection("logits", logits)
        loss = tf.reduce_mean(losses * features.get("share", 1.0))  # see `eval_input_fn`
        metrics = {"accuracy": v1.metrics.mean(hits), "mean_loss": v1.metrics.mean(losses)}
        return tf.estimator.EstimatorSpec(
            mode, predictions, loss, eval_metric_ops=metrics, scaffold=_scaffold(layers, None)
        )

    return model_fn


class _Batch(NamedTuple):
    inputs: tf.Tensor
    labels: tf.Tensor
    features: Mapping[str, tf.Tensor]
    towers: int


class _Lesson(NamedTuple):
    """What a batch teaches."""

    logits: tf.Tensor
    gradients: list[tf.Tensor]  # of the trainable variables, in their order
    statistics: list[tf.Tensor]  # the batch's own, for each of batch norm's moving ones


def _training_spec(
    network: Network,
    layers: Layers,
    objective: Objective,
    batch: _Batch,
    initial_weights: Callable[[], Weights] | None,
) -> tf.estimator.EstimatorSpec:
    recipe, done = layers.recipe, v1.train.get_or_create_global_step().read_value()
    rate = optimizers.scheduled_rate(recipe, done)
    optimizer = optimizers.make_optimizer(recipe, rate, layers.dtype)

    def learn(layers: Layers, zoom: float) -> _Lesson:
        logits, to_lower = _forward(network, layers, objective, batch, zoom)
        pairs = optimizer.compute_gradients(to_lower, gate_gradients=optimizer.GATE_NONE)
        if dead := [variable.name for gradient, variable in pairs if gradient is None]:
            raise ModelError(f"The network's output does not depend on {', '.join(dead)}.")
        gradients = [gradient for gradient, _ in pairs]
        return _Lesson(logits, gradients, [of_batch for _, of_batch in layers.moving_statistics])

    if recipe.small_steps:
        # This pass never runs. It makes the variables, which a branch cannot, and is the one shown.
        shown, _ = _forward(network, layers, objective, batch._replace(towers=1), zoom=1)
        v1.add_to_collection("shown", shown)
        lesson = tf.cond(
            done < recipe.small_steps,
            lambda: learn(layers.again(), SMALL_ZOOM),
            lambda: learn(layers.again(), zoom=1),
        )
    else:
        lesson = learn(layers, zoom=1)

    predictions = objective.predictions(lesson.logits)
    _report("accuracy", tf.reduce_mean(objective.hits(predictions, batch.labels)))
    _report("learning_rate", rate)
    return tf.estimator.EstimatorSpec(
        Modes.TRAIN,
        predictions,
        tf.reduce_mean(objective.losses(lesson.logits, batch.labels)),
        train_op=_train_op(layers, optimizer, lesson, done),
        scaffold=_scaffold(layers, initial_weights),
    )


def _forward(
    network: Network, layers: Layers, objective: Objective, batch: _Batch, zoom: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """The logits and the training loss. Each tower has its own, so that none waits for another."""
    inputs, labels = (passes.split(whole, batch.towers) for whole in (batch.inputs, batch.labels))
    orientations = [None] * batch.towers
    if "orientation" in batch.features:
        orientations = passes.split(batch.features["orientation"], batch.towers)
    logits, losses = [], []
    for tower in range(batch.towers):
        layers.begin_tower(tower)
        own = passes.training_logits(network, layers, inputs[tower], orientations[tower], zoom)
        logits.append(own)
        losses.append(objective.training_loss(own, labels[tower], layers.recipe.label_smoothing))
    to_lower = tf.add_n(losses) / tf.cast(tf.shape(batch.labels)[0], tf.float32)
    if "share" in batch.features:  # workers' parts of a batch can differ in size
        to_lower *= tf.reduce_mean(batch.features["share"])
    return tf.concat(logits, 0), to_lower


def _train_op(layers: Layers, optimizer: Any, lesson: _Lesson, done: tf.Tensor) -> tf.Operation:
    gradients = lesson.gradients
    if tf.distribute.has_strategy():  # bfloat16 gradients have no more digits than this to send
        gradients = [tf.cast(gradient, layers.dtype) for gradient in gradients]
    pairs = zip(gradients, v1.trainable_variables(), strict=True)
    with tf.control_dependencies([done]):  # so that the step is read before it advances
        updates = [optimizer.apply_gradients(pairs, global_step=v1.train.get_global_step())]
    if layers.moving_statistics:
        # A plain mean over the first steps, so that the starting values leave no trace.
        weight = tf.maximum(1 - BATCH_NORM_MOMENTUM, 1 / tf.cast(done + 1, tf.float32))
        moving = [variable for variable, _ in layers.moving_statistics]
        changes = [
            (old, (new - old) * weight) for old, new in zip(moving, lesson.statistics, strict=True)
        ]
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
