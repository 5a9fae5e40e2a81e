"""The network that predicts: an encoder, LSTMs and a class layer. No skeleton can enter it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from configs.settings import Prnn as Options
from models.tensors import to_tensors

_ROUND_FRAMES = 16  # kernels are compiled for each batch size, so there had better be few
_FRAMES_AT_ONCE = 32


class Encoder(nn.Sequential):
    """3x3 convolutions, each pooled, and then a tanh layer."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        channels, side, shape = (
            options.input.views * (1 + options.input.motion),
            options.input.size,
            options.network,
        )
        for width in shape.widths:
            self.append(nn.Conv2d(channels, width, 3, padding=1))
            self.append(nn.MaxPool2d(2, ceil_mode=True))
            self.append(nn.BatchNorm2d(width) if shape.batch_norm else nn.Identity())
            self.append(nn.ReLU(inplace=True))
            channels, side = width, -(-side // 2)
        linear = nn.Linear(channels * side**2, shape.features)
        for layer in (nn.Flatten(), nn.Dropout(shape.dropout), linear, nn.Tanh()):
            self.append(layer)
        for each in self:
            if isinstance(each, nn.Conv2d | nn.Linear) and each.bias is not None:
                nn.init.xavier_uniform_(each.weight)
                nn.init.zeros_(each.bias)


class Prnn(nn.Module):
    def __init__(self, options: Options, classes: int) -> None:
        super().__init__()
        self.options, shape = options, options.network
        self.encoder = Encoder(options)
        self.lstm = nn.LSTM(shape.features, shape.hidden, shape.layers, batch_first=True)
        self.drop = nn.Dropout(shape.dropout)
        self.classes = nn.Linear(shape.hidden, classes)
        for name, bias in self.lstm.named_parameters():
            if name.startswith("bias_ih"):
                nn.init.ones_(bias[shape.hidden : 2 * shape.hidden])  # begin by remembering

    def channels(self, images: Tensor, before: Tensor | None = None) -> Tensor:
        """A sequence's images and, if asked for, each one's change from the one `before` it."""
        if not self.options.input.motion:
            return images
        change = images.diff(dim=0, prepend=images[:1] if before is None else before[None])
        return torch.cat([images, change], dim=1)

    def encode(self, sequences: Sequence[Tensor]) -> Tensor:
        """x, as (sequences, most frames, features). Only real frames are encoded."""
        frames = torch.cat([self.channels(images) for images in sequences])
        count = len(frames)
        frames = frames[torch.arange(count + -count % _ROUND_FRAMES) % count]
        features = self.encoder(frames.contiguous(memory_format=torch.channels_last))[:count]
        return pad_sequence(list(features.split(list(map(len, sequences)))), batch_first=True)

    def remember(self, features: Tensor) -> Tensor:
        """h, for every frame."""
        hidden: Tensor = self.lstm(self.drop(features))[0]
        return hidden

    def classify(self, hidden: Tensor) -> Tensor:
        """y, whose softmax is the confidence in each class."""
        scores: Tensor = self.classes(self.drop(hidden))
        return scores.tanh() if self.options.network.output_tanh else scores


class Watcher:
    """Carries a trained network's state through one sequence, as its images arrive."""

    def __init__(self, network: Prnn) -> None:
        self.network = network
        self._before: Tensor | None = None
        self._state: tuple[Tensor, Tensor] | None = None

    @torch.inference_mode()
    def see(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """(images, classes): the probabilities after each."""
        network, remaining, scores = self.network, iter(images), []
        while some := list(islice(remaining, _FRAMES_AT_ONCE)):
            stack = torch.from_numpy(np.stack(some)).to(network.classes.weight)
            features = network.encoder(network.channels(stack, self._before))
            hidden, self._state = network.lstm(features, self._state)
            self._before = stack[-1]
            scores.append(network.classify(hidden))
        return torch.cat(scores).double().softmax(dim=1).cpu().numpy()


def load_prnn(options: Options, weights: Mapping[str, np.ndarray], device: torch.device) -> Prnn:
    network = Prnn(options, len(weights["classes.bias"]))
    network.load_state_dict(to_tensors(weights))
    return network.eval().requires_grad_(False).to(device)
