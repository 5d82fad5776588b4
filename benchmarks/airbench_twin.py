"""A tuned CPU twin of airbench94 with Muon, with Keller Jordan's network and hyperparameters.

python -m benchmarks.airbench_twin SEED CIFAR_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, pad, unfold

from benchmarks.torch_twins import BFLOAT16, keep_freed_memory

EPOCHS, WHITENING_EPOCHS, BATCH, SHIFT = 8, 3, 2000, 2
FILTER_RATE, BIAS_RATE, HEAD_RATE, DECAY = 0.24, 0.053, 0.67, 0.004
DTYPE = torch.bfloat16 if BFLOAT16 else torch.float32


def read(folder, pattern):
    files = sorted(folder.rglob(pattern))
    records = np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, 3073)
    images = (torch.from_numpy(records[:, 1:]).reshape(-1, 3, 32, 32) - 120.7) / 64.2
    return images.to(DTYPE), torch.from_numpy(records[:, 0]).long()


def whitening(images):
    """A fixed convolution onto the principal axes of 2 x 2 patches, in both signs."""
    patches = unfold(images.float(), 2).transpose(0, 1).flatten(1)
    variances, axes = torch.linalg.eigh(patches @ patches.T / patches.shape[1])
    filters = (axes * (variances + 5e-4).rsqrt()).T.reshape(12, 3, 2, 2)
    layer = nn.Conv2d(3, 24, 2)
    layer.weight = nn.Parameter(torch.cat([filters, -filters]), requires_grad=False)
    return layer


def unit(inputs, outputs, pool):
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight.data[:inputs])
    norm = nn.BatchNorm2d(outputs, 1e-12, 0.4)
    norm.weight.requires_grad = False
    return [conv, *[nn.MaxPool2d(2)] * pool, norm, nn.GELU()]


def make_network(images):
    layers = [whitening(images[:5000]), nn.GELU()]
    for inputs, outputs in ((24, 64), (64, 256), (256, 256)):
        layers += unit(inputs, outputs, pool=True) + unit(outputs, outputs, pool=False)
    head = nn.Linear(256, 10, bias=False)
    head.weight.data /= head.weight.std().item()
    network = nn.Sequential(*layers, nn.MaxPool2d(3), nn.Flatten(), head)
    return network.to(memory_format=torch.channels_last)


def logits(network, images):
    with torch.autocast("cpu", torch.bfloat16, BFLOAT16):
        return network(images.contiguous(memory_format=torch.channels_last)).float() / 256


@torch.no_grad()
def muon_step(kernel, velocity, rate):
    velocity.copy_(0.6 * velocity + kernel.grad)
    rows = (kernel.grad + 0.6 * velocity).flatten(1).to(DTYPE)
    rows = rows / (rows.norm() + 1e-7)
    for _ in range(3):
        gram = rows @ rows.T
        rows = 3.4445 * rows + (2.0315 * gram @ gram - 4.775 * gram) @ rows
    kernel.copy_(kernel * len(kernel) ** 0.5 / kernel.norm() - rate * rows.reshape(kernel.shape))


def batches(images, labels):
    """Shifted at random, and mirrored in every other epoch."""
    windows = pad(images, [SHIFT] * 4, "reflect").unfold(2, 32, 1).unfold(3, 32, 1)
    parity = torch.randint(2, labels.shape)
    for epoch in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH):
            top, left = torch.randint(2 * SHIFT + 1, (2, len(rows)))
            batch, mirrored = windows[rows, :, top, left], parity[rows] == epoch % 2
            batch[mirrored] = batch[mirrored].flip(3)
            yield batch, labels[rows]


def train(network, images, labels):
    kernels = {m.weight: 0 * m.weight.data for m in network[1:] if isinstance(m, nn.Conv2d)}
    biases = [layer.bias for layer in network if isinstance(layer, nn.BatchNorm2d)]
    groups = [  # what SGD trains: parameters, first rate, epochs until the rate is zero
        ([network[0].bias], BIAS_RATE, WHITENING_EPOCHS),
        (biases, BIAS_RATE, EPOCHS),
        ([network[-1].weight], HEAD_RATE, EPOCHS),
    ]
    options = [{"params": params, "weight_decay": DECAY / rate} for params, rate, _ in groups]
    sgd = torch.optim.SGD(options, momentum=0.85, nesterov=True, fused=True)
    for step, (batch, truth) in enumerate(batches(images, labels)):
        epoch = step * BATCH / len(labels)
        network[0].bias.requires_grad = epoch < WHITENING_EPOCHS
        network.zero_grad()
        outputs = logits(network, batch)
        cross_entropy(outputs, truth, reduction="sum", label_smoothing=0.2).backward()
        for group, (_, rate, epochs) in zip(sgd.param_groups, groups, strict=True):
            group["lr"] = rate * max(1 - epoch / epochs, 0)
        sgd.step()
        for kernel, velocity in kernels.items():
            muon_step(kernel, velocity, FILTER_RATE * (1 - epoch / EPOCHS))


@torch.no_grad()
def guess(network, images):
    """From six views: the image, at twice the weight, two diagonal shifts, and their mirrors."""
    wide = pad(images, [1] * 4, "reflect")
    views = [(2, images), (1, wide[..., :-2, :-2]), (1, wide[..., 2:, 2:])]
    return sum(w * (logits(network, v) + logits(network, v.flip(3))) for w, v in views).argmax(1)


def main(seed, folder):
    keep_freed_memory()
    torch.manual_seed(int(seed))
    images, labels = read(Path(folder), "data_batch_?.bin")
    network = make_network(images)
    train(network, images, labels)
    images, labels = read(Path(folder), "test_batch.bin")
    guesses = torch.cat([guess(network.eval(), part) for part in images.split(250)])
    return {"accuracy": (guesses == labels).float().mean().item()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
