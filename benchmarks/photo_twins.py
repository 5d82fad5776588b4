"""PyTorch programs that fine-tune on a folder of photographs, tuned as in torch_twins.py.

python -m benchmarks.photo_twins resnet18 SEED FOLDER EPOCHS MIRROR
python -m benchmarks.photo_twins convnext SEED FOLDER EPOCHS MIRROR

The second follows fastai's `fine_tune`: its head, one epoch of that alone, then all the layers at
rates that rise with depth.
"""

import csv
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import nn

from benchmarks.torch_twins import Trainer

SIDE, MARGIN = 224, 32
MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Photos:
    """Class folders under train/ and test/ (or val/), or train.csv and test.csv, decoded once."""

    def __init__(self, folder, mirror):
        training = listed(Path(folder, "train"))
        scored = listed(Path(folder, "test")) or listed(Path(folder, "val"))
        self.classes = sorted({name for names in training.values() for name in names})
        self.several = any(len(names) > 1 for names in training.values())
        self.images, self.labels = self._load(training, SIDE + MARGIN)
        test_images, self.test_labels = self._load(scored, SIDE)
        self.test_images, self.mirror = normalized(test_images), mirror

    def batches(self, epochs, size):
        order = torch.cat([torch.randperm(len(self.labels)) for _ in range(epochs)])
        batches = order.split(size)[:-1]
        return ((self._augmented(rows), self.labels[rows]) for rows in batches), len(batches)

    def _load(self, files, side):
        def decode(path):
            with Image.open(path) as image:
                return np.array(image.convert("RGB").resize((side, side), Image.BICUBIC))

        pixels = torch.from_numpy(np.stack(list(ThreadPoolExecutor().map(decode, files))))
        flags = torch.tensor([[name in own for name in self.classes] for own in files.values()])
        return pixels, flags.float() if self.several else flags.int().argmax(1)

    def _augmented(self, rows):
        crops = []
        for row in rows:
            top, left, coin = torch.randint(MARGIN, (3,)).tolist()
            crop = self.images[row, top : top + SIDE, left : left + SIDE]
            crops.append(crop.flip(1) if self.mirror and coin % 2 else crop)
        return normalized(torch.stack(crops))


def listed(split):
    """The labels of each file."""
    if not (table := split.with_suffix(".csv")).exists():
        return {path: [path.parent.name] for path in sorted(split.glob("*/[!.]*"))}
    with table.open() as rows:
        return {
            split.parent / row["path"]: row["labels"].split(";") for row in csv.DictReader(rows)
        }


def normalized(pixels):
    return ((pixels / 255 - MEAN) / SPREAD).permute(0, 3, 1, 2)


def timm_weights(repository, revision):
    place = {"repo_id": repository, "filename": "model.safetensors", "revision": revision}
    path = huggingface_hub.try_to_load_from_cache(**place)
    return safetensors.torch.load_file(path or huggingface_hub.hf_hub_download(**place))


def named(**parts):
    module = nn.Sequential()
    for name, part in parts.items():
        module.add_module(name, part)
    return module


class ResNetBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        shrink = [nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shrink if stride > 1 else [])

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


def resnet18(photos, epochs):
    stages = {
        f"layer{n}": nn.Sequential(
            ResNetBlock(max(64, width // 2), width), ResNetBlock(width, width)
        )
        for n, width in enumerate((64, 128, 256, 512), 1)
    }
    stem = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    body = named(**stem, pool=nn.MaxPool2d(3, 2, 1), relu=nn.ReLU(True), **stages)
    weights = timm_weights("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
    body.load_state_dict({name: w for name, w in weights.items() if not name.startswith("fc.")})
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, len(photos.classes)))
    groups = [{"params": part.parameters()} for part in (body, head)]
    # ImageNet's statistics beat a small batch's, and the new head learns faster.
    trainer = Trainer(nn.Sequential(body, head).eval(), True, groups)
    trainer.fit(*photos.batches(epochs, 16), [3e-4, 6e-3])
    return trainer


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNeXtBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm, self.gamma = nn.LayerNorm(width, 1e-6), nn.Parameter(torch.ones(width))
        self.mlp = named(
            fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width)
        )

    def forward(self, x):
        y = self.mlp(self.norm(self.conv_dw(x).permute(0, 2, 3, 1)))
        return x + (y * self.gamma.to(y.dtype)).permute(0, 3, 1, 2)


class MeanAndMax(nn.Module):
    def forward(self, x):
        return torch.cat([x.amax((2, 3)), x.mean((2, 3))], 1)


def convnext(photos, epochs):
    stages = nn.Sequential()
    for width, depth in ((96, 3), (192, 3), (384, 9), (768, 3)):
        shrink = [ChannelNorm(width // 2, 1e-6), nn.Conv2d(width // 2, width, 2, 2)]
        downsample = nn.Sequential(*shrink if width > 96 else [])
        blocks = nn.Sequential(*[ConvNeXtBlock(width) for _ in range(depth)])
        stages.append(named(downsample=downsample, blocks=blocks))
    body = named(stem=nn.Sequential(nn.Conv2d(3, 96, 4, 4), ChannelNorm(96, 1e-6)), stages=stages)
    weights = timm_weights(
        "timm/convnext_tiny.in12k_ft_in1k", "aa096f03029c7f0ec052013f64c819b34f8ad790"
    )
    body.load_state_dict({name: w for name, w in weights.items() if not name.startswith("head.")})
    hidden = [nn.BatchNorm1d(1536), nn.Dropout(0.25), nn.Linear(1536, 512, bias=False), nn.ReLU()]
    last = [nn.BatchNorm1d(512), nn.Dropout(0.5), nn.Linear(512, len(photos.classes), bias=False)]
    head = nn.Sequential(MeanAndMax(), *hidden, *last)
    adam = {"betas": (0.9, 0.99), "eps": 1e-5, "weight_decay": 0.01, "decoupled_weight_decay": True}

    network = nn.Sequential(body.requires_grad_(False), head)
    Trainer(network, True, head.parameters(), **adam).fit(
        *photos.batches(1, 16), 2e-3, pct_start=0.95
    )
    body.requires_grad_(True)
    groups = [{"params": part.parameters()} for part in (body.stem, body.stages, head)]
    trainer = Trainer(network, True, groups, **adam)
    trainer.fit(*photos.batches(epochs, 16), [1e-5, 1e-4, 1e-3], div_factor=5)
    return trainer


def main(model, seed, folder, epochs, mirror):
    torch.manual_seed(int(seed))
    photos, began = Photos(folder, mirror == "True"), time.perf_counter()
    trainer = {"resnet18": resnet18, "convnext": convnext}[model](photos, int(epochs))
    training = {"training_seconds": time.perf_counter() - began}
    print(json.dumps(training | trainer.accuracy(photos.test_images, photos.test_labels, 16)))


if __name__ == "__main__":
    main(*sys.argv[1:])
