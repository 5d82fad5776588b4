"""A tuned CPU twin of the CIFAR-10 speed record.

The network is Keller Jordan's airbench94, and the hyperparameters are those of Hiverge's speed run.

python -m benchmarks.airbench_twin SEED CIFAR_FOLDER
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, pad, unfold

from benchmarks.torch_twins import BFLOAT16, keep_freed_memory

STEPS, WHITENING_STEPS, BATCH = 243, 7, 1536  # 7.6 epochs
SHIFT, BRIGHTNESS, CONTRAST, SMOOTHING = 2, 0.14, 0.13, 0.09
FILTER_RATE, BIAS_RATE, HEAD_RATE, DECAY = 0.205, 0.0573, 0.5415, 0.0016
MUON_MOMENTUM, SGD_MOMENTUM = 0.655, 0.825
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
    norm = nn.BatchNorm2d(outputs, 1e-12, 0.44)
    norm.weight.requires_grad = False
    return [conv, *[nn.MaxPool2d(2)] * pool, norm, nn.SiLU()]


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
def muon_step(kernel, velocity, rate, rescale):
    velocity.copy_(MUON_MOMENTUM * velocity + kernel.grad)
    rows = (kernel.grad + MUON_MOMENTUM * velocity).flatten(1).to(DTYPE)
    rows = rows / (rows.norm() + 1e-7)
    for _ in range(3):
        gram = rows @ rows.T
        rows = 3.4576 * rows + (2.0843 * gram @ gram - 4.7391 * gram) @ rows
    if rescale:
        kernel *= len(kernel) ** 0.5 / kernel.norm()
    kernel.copy_((kernel - rate * rows.reshape(kernel.shape)) * (1 - rate * DECAY))


def batches(images, labels):
    """Shifted and jittered at random, and mirrored in every other epoch."""
    windows = pad(images, [SHIFT] * 4, "reflect").unfold(2, 32, 1).unfold(3, 32, 1)
    parity = torch.randint(2, labels.shape)
    for epoch in itertools.count():
        for rows in torch.randperm(len(labels)).split(BATCH)[:-1]:
            top, left = torch.randint(2 * SHIFT + 1, (2, BATCH))
            batch, mirrored = windows[rows, :, top, left], parity[rows] == epoch % 2
            batch[mirrored] = batch[mirrored].flip(3)
            brighter, starker = 2 * torch.rand(2, BATCH, 1, 1, 1, dtype=DTYPE) - 1
            yield (batch + BRIGHTNESS * brighter) * (1 + CONTRAST * starker), labels[rows]


def train(network, images, labels):
    kernels = {m.weight: 0 * m.weight.data for m in network[1:] if isinstance(m, nn.Conv2d)}
    biases = [layer.bias for layer in network if isinstance(layer, nn.BatchNorm2d)]
    groups = [  # what SGD trains: parameters, first rate, steps until the rate is zero
        ([network[0].bias], BIAS_RATE, WHITENING_STEPS),
        (biases, BIAS_RATE, STEPS),
        ([network[-1].weight], HEAD_RATE, STEPS),
    ]
    options = [{"params": params, "weight_decay": DECAY / rate} for params, rate, _ in groups]
    sgd = torch.optim.SGD(options, momentum=SGD_MOMENTUM, nesterov=True, fused=True)
    last_rescaled = -1
    for step, (batch, truth) in enumerate(itertools.islice(batches(images, labels), STEPS)):
        network[0].bias.requires_grad = step < WHITENING_STEPS
        network.zero_grad()
        outputs = logits(network, batch)
        cross_entropy(outputs, truth, reduction="sum", label_smoothing=SMOOTHING).backward()
        for group, (_, rate, steps) in zip(sgd.param_groups, groups, strict=True):
            group["lr"] = rate * max(1 - step / steps, 0)
        sgd.step()
        rescale = step - last_rescaled >= 2 + 15 * (step + 1) // STEPS  # ever more rarely
        last_rescaled = step if rescale else last_rescaled
        for kernel, velocity in kernels.items():
            muon_step(kernel, velocity, FILTER_RATE * (1 - step / STEPS), rescale)


@torch.no_grad()
def guess(network, images):
    """The least sure quarter gets five more views: two diagonal shifts, and the three mirrors."""

    def scores(view):
        return torch.cat([logits(network, part) for part in view.split(250)])

    totals = scores(images)
    unsure = totals.softmax(1).amax(1).argsort()[: len(images) // 4]
    wide = pad(images[unsure], [1] * 4, "reflect")
    shifted = [wide[..., :-2, :-2], wide[..., 2:, 2:]]
    mirrored = [view.flip(3) for view in [images[unsure], *shifted]]
    totals[unsure] += sum(scores(view) for view in shifted + mirrored)
    return totals.argmax(1)


def main(seed, folder):
    keep_freed_memory()
    torch.manual_seed(int(seed))
    images, labels = read(Path(folder), "data_batch_?.bin")
    network = make_network(images)
    train(network, images, labels)
    images, labels = read(Path(folder), "test_batch.bin")
    guesses = guess(network.eval(), images)
    return {"accuracy": (guesses == labels).float().mean().item()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
