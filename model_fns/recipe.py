"""How to train a network (`Recipe`), and what a recipe may know of the data (`Task`)."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(gt=0)]  # which is checked when a saved run is read
SMALL_ZOOM = 0.75


@dataclass(frozen=True)
class Task:
    examples: int  # training images, before validation images are held out
    height: int
    width: int
    channels: int
    classes: int
    kind: Literal["photo", "drawing", "digit", "garment"]  # the last two are MNIST's and Fashion's
    mirror: bool  # a mirrored image is as likely as the original, and has the same label
    turns: bool = False  # so is a turned one: the images have no way up
    multi_label: bool = False

    @property
    def photos(self) -> bool:
        return self.kind == "photo"

    @property
    def side(self) -> int:
        return min(self.height, self.width)

    def steps(self, epochs: float, batch_size: int, at_least: int = 300) -> int:
        """Steps for `epochs` on 50,000 to 100,000 images. Beyond, time grows as the square root."""
        usual = min(max(self.examples, 50_000), 100_000)
        seen = max(epochs * math.sqrt(self.examples * usual), min(epochs, 1) * self.examples)
        return max(round(seen / batch_size), at_least)

    def batch_size(self, at_most: int) -> int:
        """Less for small sets, which need more steps, and for large images, to save memory."""
        fitting = min(max(16, self.examples / 16), max(4, 2**22 / (self.height * self.width)))
        return min(at_most, 2 ** int(math.log2(fitting)))


@dataclass(frozen=True)
class Recipe:
    # From random weights, from the architecture's pretrained ones, or with only the head learning.
    approach: Literal["scratch", "fine-tune", "frozen"] = "scratch"
    # The family's own options, such as fastnet's layout. Weights fit only their own.
    network: dict[str, int | str] = field(default_factory=dict)
    fitted_head: bool = True  # a new head on given weights starts from a fit to their embeddings
    embedding_blocks: tuple[int, ...] = ()  # the widths of its parts, if it joins several

    steps: Count = 1000
    batch_size: Count = 128
    validation_share: float = 0.02  # at least; small sets hold out more
    towers: bool = False  # cores may take a part of the batch each; pays where weights are few

    optimizer: Literal["adam", "muon", "unit_muon"] = "adam"
    learning_rate: float = 1e-3
    schedule: Literal["constant", "linear"] = "constant"  # linear: warm up, then fall to zero
    warm_up: float = 0.05  # a share of the steps
    momentum: float = 0.9
    beta2: float = 0.999
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    initializer: Literal["fan_in", "glorot", "normal_0.1", "identity"] = "fan_in"

    normalization: Literal["unit", "centred", "per_image"] = "unit"
    crop: int = 0  # the side of the square that the network sees; 0 for the whole image
    shift: int = 0  # pixels
    mirror: bool = False
    turns: bool = False  # upside down, and by quarters if the images are square
    oriented_head: bool = False  # so that neither can teach a wrong label; see `views.corrections`
    warp: float = 0.0  # the largest rotation (radians), zoom and shear
    jitter: bool | float = False  # brightness and contrast; 1 is very strong
    cutout: int = 0  # the side of a random square that is painted over
    small_share: float = 0.0  # of the steps, which come first and see shrunk images
    mirrored_views: bool = True  # with `mirror`, predictions average the image and its mirror
    turned_views: bool = False  # with `turns`, they also average a turned copy of each
    shifted_views: bool = False  # they also average two shifted copies of each
    views_below: float = 1.0  # an image whose first view is this sure gets no others

    @property
    def views(self) -> int:
        """How many copies of an image a prediction averages."""
        views = 3 if self.shifted_views else 1
        views *= 2 if self.mirror and self.mirrored_views else 1
        views *= 2 if self.turns and self.turned_views else 1
        return views

    @property
    def small_steps(self) -> int:
        return round(self.small_share * self.steps)

    def work(self, steps: int) -> float:
        """What the run's first `steps` cost, in steps on whole images."""
        return steps - min(steps, self.small_steps) * (1 - SMALL_ZOOM**2)

    def with_one_view(self) -> "Recipe":
        return replace(self, mirrored_views=False, turned_views=False, shifted_views=False)

    def with_network_of(self, other: "Recipe") -> "Recipe":
        """This recipe, for weights that `other` trained."""
        return replace(
            self,
            network=self.network | other.network,
            normalization=other.normalization,
            crop=other.crop,
            small_share=0,
            # That one's rates suit only the networks that were built for it.
            optimizer=other.optimizer if self.optimizer == "unit_muon" else self.optimizer,
        )


def tuned_adam(task: Task, epochs: float, batch_size: int, learning_rate: float) -> Recipe:
    """What the `fast` recipes share. `epochs` is for digits; photographs get four times as many."""
    batch_size = task.batch_size(batch_size)
    return Recipe(
        steps=task.steps(epochs * 4 if task.photos else epochs, batch_size),
        batch_size=batch_size,
        learning_rate=learning_rate,
        schedule="linear",
        beta2=0.99,
        label_smoothing=0.1,
        normalization="centred" if task.photos else "unit",
        shift=task.side // 16 if task.photos else 0,
        mirror=task.mirror,
        turns=task.turns,
    )
