"""pytorch_loader.py slow|quick [float64]: a slow loader augments each image in Python."""

import sys
from typing import Any

import torch
from torch import nn

dtype = torch.float64 if "float64" in sys.argv else torch.float32
image = torch.rand(1, 28, 28, dtype=dtype)


class Images:
    def __len__(self) -> int:
        return 100000

    def __getitem__(self, index: int) -> Any:
        if "slow" in sys.argv:
            return torch.stack([torch.stack([v * 0.9 for v in row]) for row in image[0]])[None]
        return image


layers = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.MaxPool2d(2), nn.Flatten()]
network = nn.Sequential(*layers, nn.Linear(32 * 12 * 12, 10)).to(dtype)
optimizer = torch.optim.SGD(network.parameters(), lr=1e-4)
for batch in torch.utils.data.DataLoader(Images(), batch_size=32):
    optimizer.zero_grad()
    network(batch).square().mean().backward()
    optimizer.step()
