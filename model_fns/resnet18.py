"""ResNet-18, pretrained on ImageNet."""

from functools import partial

from model_fns import resnet
from model_fns.spec import build_model_fn

network = partial(resnet.network, block=resnet.BASIC, depths=(2, 2, 2, 2))
pretrained_weights = partial(resnet.pretrained_weights, "timm/resnet18.a1_in1k")
RECIPES = resnet.RECIPES
model_fn = build_model_fn(network)
