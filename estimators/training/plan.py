"""Resolves options into a run and its data. Nothing here writes to the model directory."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from estimators import datasets, machine
from estimators.console import UserError, say
from estimators.run.directory import Run, default_folder, known_images, saved_settings
from estimators.run.files import require_unused
from estimators.run.settings import Settings
from estimators.training import resume
from estimators.training.overrides import override
from flags import Options, UsageError
from input_fns import OWN_IMAGES
from input_fns.data import Dataset, Frame
from input_fns.own.discover import list_images
from input_fns.own.mirror import mirror_keeps_labels
from input_fns.own.survey import Survey, survey
from model_fns import PRETRAINED, load_architecture
from model_fns.recipe import Task

FEW_IMAGES, MANY_IMAGES = 2000, 20_000


@dataclass(frozen=True)
class Plan:
    run: Run
    dataset: Dataset
    saved: Settings | None  # what the directory held when the plan was made


def make_plan(options: Options) -> Plan:
    options = with_absolute_paths(options)
    folder = Path(options["model_dir"]).expanduser() if "model_dir" in options else None
    if folder and (saved := saved_settings(folder)):
        return _plan_existing(Run(folder, saved), options)
    if folder:
        require_unused(folder, "run")
    new = NewRun(options)
    folder = folder or default_folder(new.model, new.dataset_name, options.get("data_dir"))
    if saved := saved_settings(folder):
        return _plan_existing(Run(folder, saved), options)
    require_unused(folder, "run")
    settings, dataset = new.resolve()
    return Plan(Run(folder, settings), dataset, None)


def _plan_existing(run: Run, options: Options) -> Plan:
    if run.has_progress() or not resume.conflicts(run.settings, options):
        resumed = Run(run.folder, resume.reconcile(run, options))
        try:
            return Plan(resumed, datasets.load_original(resumed), run.settings)
        except datasets.DataChanged:
            if run.has_progress():
                raise
    # With no checkpoint there is nothing to lose, as after a first try that diverged.
    resume.refuse_conflicts(run, {name: options.get(name) for name in ("model", "dataset")})
    say(f"{run.folder} has no checkpoint yet, so these settings replace its own.")
    old = run.settings
    kept = {"model": old.model, "dataset": old.dataset, "data_dir": old.data_dir}
    settings, dataset = NewRun(kept | dict(options)).resolve()
    return Plan(Run(run.folder, settings), dataset, old)


class NewRun:
    """Chooses the model at once, since it names the directory, and the rest in `resolve`."""

    def __init__(self, options: Options) -> None:
        self._options = options = with_absolute_paths(options)
        self.dataset_name: str = options.get("dataset", "mnist")
        start = options.get("warm_start_from")
        self._parent = (
            Run.open(Path(start)).settings if start and not Path(start).is_file() else None
        )
        self.model: str = options.get("model") or (self._parent.model if self._parent else "")
        if self._parent and self._parent.model != self.model:
            raise UserError(f"{start} holds {self._parent.model}, so it cannot start {self.model}.")

        if self.dataset_name == OWN_IMAGES:
            if not options.get("data_dir"):
                raise UsageError("--dataset=images needs --data_dir: a folder, a CSV or an .npz.")
            self._listing = list_images(Path(options["data_dir"]))
            self._survey = survey(self._listing)
            self.model = self.model or _choose_model(self._survey)
        elif "image_size" in options:
            raise UsageError(
                f"--image_size is for your own images. {self.dataset_name} has one size."
            )
        self.model = self.model or "fastnet"

    def resolve(self) -> tuple[Settings, Dataset]:
        options = self._options
        machine.load_tensorflow()
        recipes = load_architecture(self.model).RECIPES
        recipe_name = options.get("recipe", "fast")
        if recipe_name not in recipes:
            raise UsageError(
                f"{self.model} has no recipe '{recipe_name}'. Choose from {', '.join(recipes)}."
            )
        dataset = replace(self._load(), known=known_images(options.get("warm_start_from")))
        task = Task(
            len(dataset.train),
            *dataset.frame.shape,
            classes=len(dataset.classes),
            kind=dataset.frame.fit,
            mirror=_choose_mirror(dataset, options.get("mirror")),
        )
        recipe = recipes[recipe_name](task)
        if self._parent:
            recipe = recipe.with_network_of(self._parent.recipe)
        seed = options.get("seed", 0)
        settings = Settings(
            model=self.model,
            dataset=self.dataset_name,
            data_dir=options.get("data_dir"),
            fingerprint=dataset.fingerprint(),
            classes=dataset.classes,
            frame=dataset.frame,
            train_examples=len(dataset.splits(recipe.validation_share, seed)[0]),
            recipe_name=recipe_name,
            recipe=recipe,
            seed=seed,
            precision=machine.choose_precision(options.get("precision", "auto")),
            patience=options.get("patience"),
            checkpoint_steps=options.get("checkpoint_steps"),
            warm_start_from=options.get("warm_start_from"),
        )
        return override(settings, options), dataset

    def _load(self) -> Dataset:
        if self.dataset_name != OWN_IMAGES:
            return datasets.load_standard(self.dataset_name, self._options.get("data_dir"))
        size = self._options.get("image_size")
        count = self._survey.count  # more pixels help a pretrained network, while time allows
        largest = 288 if count <= FEW_IMAGES else 224 if count <= MANY_IMAGES else 128
        frame = self._survey.frame(largest if self.model in PRETRAINED else 64, size)
        if self._parent:
            frame = _inherited_frame(self._parent, frame, size, set(self._listing.labels))
        return datasets.load_own(self._listing, frame)


def _inherited_frame(parent: Settings, own: Frame, size: int | None, classes: set[str]) -> Frame:
    """Most kernels fit one input shape, and a run recognises the images it knows at its own."""
    continues = classes >= set(parent.classes)
    if parent.model in PRETRAINED and (size or not continues):
        return own
    if size not in (None, max(parent.frame.shape[:2])):
        raise UserError("--image_size differs from that of the run in --warm_start_from.")
    if own.channels > parent.frame.channels:
        say("Using these images in grey, as the run in --warm_start_from did.")
    return parent.frame if continues else replace(parent.frame, fit=own.fit)


def _choose_model(images: Survey) -> str:
    if not images.photos:
        model, reason = "fastnet", "these look like drawings or symbols"
    elif images.count >= MANY_IMAGES and max(images.height, images.width) <= 64:
        model, reason = "fastnet", "these photographs are small, and enough to learn from scratch"
    else:
        model, reason = "resnet18", "it is pretrained on ImageNet, and these look like photographs"
    say(f"Chose --model={model}: {reason}.")
    return model


def _choose_mirror(dataset: Dataset, wanted: bool | None) -> bool:
    if wanted is not None:
        return wanted
    if dataset.mirror is not None:
        return dataset.mirror
    return dataset.frame.fit == "photo" and mirror_keeps_labels(dataset.train)


def with_absolute_paths(options: Options) -> Options:
    """So that a run can be resumed from any working directory."""
    given = [name for name in ("data_dir", "warm_start_from") if options.get(name)]
    return dict(options) | {n: os.path.abspath(os.path.expanduser(options[n])) for n in given}
