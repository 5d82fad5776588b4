"""Resolves a new run's settings for any model: from its recipe, then the data, then the flags."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from estimators import machine
from estimators.console import UserError, say
from estimators.planning.frames import frame_for, inherited_frame
from estimators.planning.new_data import NewData
from estimators.planning.orientation import Orientation, measure_orientation
from estimators.planning.overrides import override, with_hardware
from estimators.run.directory import Run, default_folder
from estimators.run.plan import Plan
from estimators.run.settings import Settings
from estimators.training.tf_config import Job
from flags import Options, UsageError
from input_fns.data import Dataset, Part
from input_fns.pixels.frame import Frame
from input_fns.pixels.survey import Survey
from model_fns.architecture import load_architecture
from model_fns.multi_label import MultiLabel
from model_fns.objective import Objective
from model_fns.recipe import Recipe, Task

NOT_SAVED = ("model_dir", "json", "trials", "space")  # flags that say nothing of the run itself


class NewRun:
    def __init__(self, options: Options, job: Job = Job(), frame: Frame | None = None) -> None:
        self.options, self._job, self._fixed_frame = options, job, frame
        self._parent = parent_of(options)
        self._data = NewData(options, self._parent)
        self._orientation: Orientation | None = None
        self._objective: Objective | None = None

    @property
    def survey(self) -> Survey | None:
        """Of the user's own images."""
        return self._data.survey

    @property
    def size_is_open(self) -> bool:
        return not (self._parent or self._fixed_frame or "image_size" in self.options)

    def plan(
        self, model: str, folder: Path | None, side: int | None = None, recipe_name: str = ""
    ) -> Plan:
        options = self.options
        recipe_name = recipe_name or options.get("recipe", "fast")
        self.require_recipe(model, recipe_name)
        make_recipe = load_architecture(model).recipes[recipe_name]

        adapt = not (self._parent or self._fixed_frame)
        dataset = self._data.load(self._frame(model, side), adapt)
        task = task_for(self._data.given_for_training, dataset)
        dataset, record = self._data.cut(dataset, make_recipe(task).validation_share)
        objective = self._choose_objective(dataset)

        def settings_for(task: Task) -> Settings:
            recipe = make_recipe(task)
            if self._parent:
                recipe = recipe.with_network_of(self._parent.settings.recipe)
            return self._settings(model, recipe_name, recipe, dataset, objective)

        settings = settings_for(task)
        settings.wanted_recall()  # to refuse an unknown class at once
        if make_recipe(replace(task, mirror=True, turns=True)) != make_recipe(task):
            mirror, turns = self.orient(settings, dataset)
            settings = settings_for(replace(task, mirror=mirror, turns=turns))
        if dataset.mirror is None and settings.recipe.approach != "frozen":
            settings = settings.with_recipe(oriented_head=True)
        settings = with_hardware(override(settings, options), self._job)
        folder = folder or default_folder(model, settings.dataset, settings.data_dir)
        return Plan(Run(folder, settings), record, dataset)

    def uncut(self, model: str) -> tuple[Settings, Dataset]:
        """Every image as its owner split it, and settings that look at it as a run would."""
        dataset = self._data.load(self._frame(model, None), adapt=True)
        task = task_for(len(dataset.images), dataset)
        recipe = load_architecture(model).recipes["fast"](task)
        objective = MultiLabel() if task.multi_label else Objective()
        return self._settings(model, "fast", recipe, dataset, objective), dataset

    def with_folds(self, plan: Plan) -> Plan:
        """Under --folds, the model that was chosen is scored on every image, and trained on all."""
        if not (folds := self.options.get("folds")):
            return plan
        dataset, record = self._data.in_folds(plan.dataset, folds)
        old, examples = plan.run.settings, int(np.sum(dataset.parts == Part.TRAIN))
        settings = replace(
            old, folds=folds, train_examples=examples, fingerprint=dataset.fingerprint()
        )
        if old.recipe.approach != "frozen":
            settings = settings.with_recipe(steps=old.recipe.steps * examples // old.train_examples)
        return Plan(Run(plan.run.folder, override(settings, self.options)), record, dataset)

    def require_recipe(self, model: str, name: str) -> None:
        if name not in (recipes := load_architecture(model).recipes):
            raise UsageError(f"{model} has no recipe '{name}'. Choose from {', '.join(recipes)}.")
        if self._parent and (held := self._parent.settings.model) != model:
            raise UserError(f"{self._parent.folder} holds {held}, so it cannot start {model}.")

    def orient(self, settings: Settings, dataset: Dataset) -> Orientation:
        """Which ways round the images may be shown. It is measured once, with the first network."""
        wanted = self.options.get("mirror")
        if wanted is False or dataset.mirror is not None:
            return Orientation(bool(dataset.mirror if wanted is None else wanted), turns=False)
        if not self._orientation:
            self._orientation = measure_orientation(settings, dataset.part(Part.TRAIN))
        return Orientation(wanted or self._orientation.mirror, self._orientation.turns)

    def _settings(
        self, model: str, recipe_name: str, recipe: Recipe, dataset: Dataset, objective: Objective
    ) -> Settings:
        options = self.options
        return Settings(
            model=model,
            dataset=options.get("dataset", "mnist"),
            data_dir=options.get("data_dir"),
            fingerprint=dataset.fingerprint(),
            classes=dataset.classes,
            frame=dataset.frame,
            train_examples=int(np.sum(dataset.parts == Part.TRAIN)),
            recipe_name=recipe_name,
            recipe=recipe,
            seed=options.get("seed", 0),
            precision=machine.choose_precision(options.get("precision", "auto")),
            patience=options.get("patience"),
            checkpoint_steps=options.get("checkpoint_steps"),
            warm_start_from=options.get("warm_start_from"),
            group_by=options.get("group_by"),
            label_column=options.get("label_column"),
            multi_label=options.get("multi_label"),
            min_recall=options.get("min_recall"),
            objective=objective,
            notes=tuple(self._data.notes),
            flags={name: value for name, value in options.items() if name not in NOT_SAVED},
        )

    def _choose_objective(self, dataset: Dataset) -> Objective:
        if dataset.images.labels.ndim == 2:
            if self.options.get("balance"):
                raise UsageError(
                    "--balance is for one label an image. With several, each label gets a "
                    "threshold of its own, however rare it is."
                )
            return MultiLabel()
        if not self._objective:
            labels, wanted = dataset.part(Part.TRAIN).labels, self.options.get("balance")
            self._objective = Objective.for_labels(labels, len(dataset.classes), wanted)
            if self._objective.shares and not wanted:
                counts = np.unique(labels, return_counts=True)[1]
                self._data.notes.append(
                    f"The classes are uneven, from {counts.min():,} to {counts.max():,} training "
                    "images, so this aims at balanced accuracy. --nobalance aims at plain accuracy."
                )
                say(self._data.notes[-1])
        return self._objective

    def _frame(self, model: str, side: int | None) -> Frame | None:
        if self._fixed_frame or not self.survey:
            return self._fixed_frame
        architecture, size = load_architecture(model), self.options.get("image_size")
        frame = frame_for(self.survey, architecture, size, side)
        if not self._parent:
            return frame
        parent = self._parent.settings
        continues = self._data.has_classes(parent.classes)
        return inherited_frame(parent.frame, frame, architecture, size, continues)


def task_for(examples: int, dataset: Dataset) -> Task:
    frame, several = dataset.frame, dataset.images.labels.ndim == 2
    kind = "photo" if frame.fit == "whole" else frame.fit
    return Task(
        examples, *frame.shape, len(dataset.classes), kind, mirror=False, multi_label=several
    )


def parent_of(options: Options) -> Run | None:
    start = options.get("warm_start_from")
    return Run.open(Path(start)) if start and not Path(start).is_file() else None
