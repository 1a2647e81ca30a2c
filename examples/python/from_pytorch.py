"""From a PyTorch module to a library for Cortex-M55 firmware with an Ethos-U55.

Needs torch, onnx and scikit-learn. It writes digits.onnx, digits.a and digits.h to the working folder.
"""

import carina
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn


def train(images: np.ndarray, labels: np.ndarray) -> nn.Module:
    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 10)),
    )
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(torch.tensor(images)), torch.tensor(labels)).backward()
        optimiser.step()
    return module.eval()


def main() -> None:
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    module = train(images[:1400], labels[:1400])
    torch.onnx.export(module, (torch.tensor(images[:1]),), "digits.onnx", input_names=["image"], dynamo=False)

    # Simulate it first, on images that it has not seen.
    program = carina.compile("digits.onnx", accelerator_config="ethos-u55-128", calibrate=images[:200])
    _, figures = program.evaluate(images[1400:], labels[1400:])
    in_torch = (module(torch.tensor(images[1400:])).argmax(1).numpy() == labels[1400:]).mean()
    print(f"Top-1 accuracy: {in_torch:.1%} in PyTorch, {figures['top1']:.1%} on the NPU\n")

    print(
        carina.compile(
            "digits.onnx",
            "digits.a",
            accelerator_config="ethos-u55-128",
            calibrate=images[:200],
            io_type="int8",
        )
    )


if __name__ == "__main__":
    main()
