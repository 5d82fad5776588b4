"""ResNet-50, pretrained on ImageNet."""

from functools import partial

from model_fns import resnet
from model_fns.spec import build_model_fn

network = partial(resnet.network, block=resnet.BOTTLENECK, depths=(3, 4, 6, 3))
pretrained_weights = partial(resnet.pretrained_weights, "timm/resnet50.a1_in1k")
RECIPES = resnet.RECIPES
model_fn = build_model_fn(network)
