"""PyTorch programs that do what the product does.

"tuned" is channels last, bfloat16, fused Adam, and an allocator that keeps its memory.

python -m benchmarks.torch_twins steps MODEL default|tuned
python -m benchmarks.torch_twins mnist SEED default|tuned
"""

import ctypes
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

MNIST = Path(__file__).parent.parent / "input_fns" / "standard" / "mnist_data" / "mnist.npz"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
BFLOAT16 = torch.cpu._is_avx512_bf16_supported() and "ONEDNN_MAX_CPU_ISA" not in os.environ


def conv(inputs, outputs, size, pool=0, padded=True):
    """Pools before the ReLU, as the product does."""
    pooling = [nn.MaxPool2d(pool, 2, ceil_mode=padded)] if pool else []
    return [nn.Conv2d(inputs, outputs, size, padding=size // 2 * padded), *pooling, nn.ReLU(True)]


def dense(inputs, outputs, drop=0.0, relu=True):
    return [nn.Linear(inputs, outputs), *[nn.ReLU(True)] * relu, *[nn.Dropout(drop)] * (drop > 0)]


def lrn():
    return nn.LocalResponseNorm(9, alpha=0.001, beta=0.75)


def classic(name):
    """The network, and the shape of its classic batch."""
    if name == "lenet":
        features, head = conv(1, 32, 5, 2) + conv(32, 64, 5, 2), dense(3136, 1024, 0.4)
    elif name == "convnet":
        features = conv(1, 32, 5, 2, False) + conv(32, 64, 3, 2, False)
        head = dense(1600, 1024, 0.25, relu=False)
    elif name == "cifarnet":
        features, head = conv(3, 64, 5, 3) + conv(64, 64, 5, 3), dense(2304, 384) + dense(384, 192)
    else:
        features = [*conv(1, 96, 11, 2), lrn(), *conv(96, 256, 5, 2), lrn(), *conv(256, 384, 3, 2)]
        features += [lrn(), *conv(384, 384, 3), *conv(384, 256, 3, 2), lrn()]
        head = dense(1024, 4096, 0.25) + dense(4096, 4096, 0.25)
    width = [layer for layer in head if isinstance(layer, nn.Linear)][-1].out_features
    shape = {"lenet": (100, 1, 28, 28), "cifarnet": (50, 3, 24, 24)}.get(name, (128, 1, 28, 28))
    return nn.Sequential(*features, nn.Flatten(), *head, nn.Linear(width, 10)), shape


def keep_freed_memory():
    """Page faults can take half of a small step."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**30)


class Trainer:
    def __init__(self, network, tuned, groups=None, **adam):
        if tuned:
            keep_freed_memory()
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.network, self.low_precision = network.to(memory_format=self.layout), tuned and BFLOAT16
        self.optimizer = torch.optim.Adam(
            groups or network.parameters(), fused=tuned or None, **adam
        )

    def logits(self, images):
        with torch.autocast("cpu", torch.bfloat16, self.low_precision):
            return self.network(images.to(memory_format=self.layout)).float()

    def step(self, images, labels):
        self.optimizer.zero_grad()
        several = labels.ndim == 2
        loss = functional.binary_cross_entropy_with_logits if several else functional.cross_entropy
        loss(self.logits(images), labels).backward()
        self.optimizer.step()

    def fit(self, batches, steps, peak, **shape):
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, peak, steps, cycle_momentum=False, **shape
        )
        for images, labels in batches:
            self.step(images, labels)
            schedule.step()

    @torch.no_grad()
    def accuracy(self, images, labels, batch_size):
        self.network.eval()
        logits = torch.cat([self.logits(batch) for batch in images.split(batch_size)])
        if labels.ndim == 1:
            return {"accuracy": (logits.argmax(1) == labels).float().mean().item()}
        given = (logits > 0).float()
        f1_scores = 2 * (given * labels).sum(0) / (given.sum(0) + labels.sum(0))
        exact = (given == labels).all(1).float().mean()
        return {"accuracy": exact.item(), "macro_f1": f1_scores.mean().item()}


def steps(name, style):
    """The median step on random input: no pipeline, which favours PyTorch."""
    network, shape = classic(name)
    trainer = Trainer(network, style == "tuned", lr=1e-4)
    images, labels = torch.rand(shape), torch.randint(10, shape[:1])
    seconds = []
    while len(seconds) < 4 or sum(seconds) < 1.5:
        began = time.perf_counter()
        trainer.step(images, labels)
        seconds.append(time.perf_counter() - began)
    return {"images_per_second": shape[0] / statistics.median(seconds[1:])}


def mnist(seed, style):
    """The recipe of the public speed run train_mnist_fast: one epoch on a one-cycle schedule."""
    torch.manual_seed(int(seed))
    arrays = {name: torch.from_numpy(values) for name, values in np.load(MNIST).items()}
    train, test = ((arrays[key][:, None] - 33.3) / 78.6 for key in ("x_train", "x_test"))
    features = conv(1, 24, 5, 2, False) + conv(24, 32, 3, 2, False)
    network = nn.Sequential(*features, nn.Flatten(), *dense(800, 256), nn.Linear(256, 10))
    trainer = Trainer(network, style == "tuned", betas=(0.7, 0.9))
    order = torch.randperm(len(train)).split(256)
    trainer.fit(((train[rows], arrays["y_train"][rows].long()) for rows in order), len(order), 0.01)
    return trainer.accuracy(test, arrays["y_test"], 500)


if __name__ == "__main__":
    job = {"steps": steps, "mnist": mnist}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
