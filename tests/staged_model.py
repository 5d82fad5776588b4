"""`fastnet`'s recipe for many photographs, with a network small enough for tests."""

from dataclasses import replace

from model_fns import fastnet

model_fn = fastnet.model_fn


def fast(task):
    recipe = fastnet.fast(replace(task, kind="photo", examples=50_000))
    layout = "H F C3x8 P C3x64 P C3x64 P C3x64 A"
    return replace(recipe, network={"layout": layout}, steps=40, batch_size=64, learning_rate=0.1)


RECIPES = {"fast": fast}
