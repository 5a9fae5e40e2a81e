"""The network that predicts: an encoder, LSTMs and a class layer. It takes no skeleton."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from configs.settings import Prnn as Options
from models.gpus import without_tf32
from models.tensors import to_tensors

_FRAME_MULTIPLE = 16  # Kernels are compiled for each batch size, so round up to keep the sizes few.
_INFERENCE_BATCH_SIZE = 32
_MAX_FIRST_LAYER_VALUES = 2**28  # This caps the first convolution's output for one chunk.


class Encoder(nn.Sequential):
    """3x3 convolutions, each pooled, and then a tanh layer.

    At the paper's size, the convolutions keep 43 MB a frame for their gradients. So they take
    `chunk_frames` at a time, keep nothing, and are recomputed in the backward pass.
    """

    def __init__(self, options: Options, chunk_frames: int | None = None) -> None:
        super().__init__()
        channels = 2 * options.input.views if options.input.motion else options.input.views
        side, shape = options.input.size, options.network
        max_frames = _MAX_FIRST_LAYER_VALUES // (shape.widths[0] * side**2)
        self.chunk_frames = chunk_frames or max(max_frames - max_frames % _FRAME_MULTIPLE, 1)
        self.has_batch_norm = shape.batch_norm
        for width in shape.widths:
            self.append(nn.Conv2d(channels, width, 3, padding=1))
            self.append(nn.MaxPool2d(2, ceil_mode=True))
            self.append(nn.BatchNorm2d(width) if shape.batch_norm else nn.Identity())
            self.append(nn.ReLU(inplace=True))
            channels, side = width, -(-side // 2)
        self.convolution_layers = len(self)
        linear = nn.Linear(channels * side**2, shape.features)
        for layer in (nn.Flatten(), nn.Dropout(shape.dropout), linear, nn.Tanh()):
            self.append(layer)
        for each in self:
            if isinstance(each, nn.Conv2d | nn.Linear) and each.bias is not None:
                nn.init.xavier_uniform_(each.weight)
                nn.init.zeros_(each.bias)

    def forward(self, frames: Tensor) -> Tensor:
        needs_whole_batch = self.training and self.has_batch_norm
        if needs_whole_batch or len(frames) <= self.chunk_frames:
            whole: Tensor = super().forward(frames)
            return whole
        layers = list(self)
        convolutions = nn.Sequential(*layers[: self.convolution_layers])
        chunks = frames.split(self.chunk_frames)
        maps = torch.cat([checkpoint(convolutions, each, use_reentrant=False) for each in chunks])
        features: Tensor = nn.Sequential(*layers[self.convolution_layers :])(maps)
        return features


class Prnn(nn.Module):
    def __init__(self, options: Options, classes: int, chunk_frames: int | None = None) -> None:
        super().__init__()
        self.options, shape = options, options.network
        self.encoder = Encoder(options, chunk_frames)
        self.lstm = nn.LSTM(shape.features, shape.hidden, shape.layers, batch_first=True)
        self.drop = nn.Dropout(shape.dropout)
        self.classes = nn.Linear(shape.hidden, classes)
        for name, bias in self.lstm.named_parameters():
            if name.startswith("bias_ih"):
                # Start with the forget gates open.
                nn.init.ones_(bias[shape.hidden : 2 * shape.hidden])

    def channels(self, images: Tensor, before: Tensor | None = None) -> Tensor:
        """Return a sequence's images and, with `input.motion`, each one's change from the last.

        `before` is the image that precedes the first.
        """
        if not self.options.input.motion:
            return images
        change = images.diff(dim=0, prepend=images[:1] if before is None else before[None])
        return torch.cat([images, change], dim=1)

    def encode(self, sequences: Sequence[Tensor]) -> Tensor:
        """Return x, as (sequences, max frames, features). The sequences' padding is not encoded."""
        frames = torch.cat([self.channels(images) for images in sequences])
        count = len(frames)
        frames = frames[torch.arange(count + -count % _FRAME_MULTIPLE) % count]
        features = self.encoder(frames.contiguous(memory_format=torch.channels_last))[:count]
        return pad_sequence(list(features.split(list(map(len, sequences)))), batch_first=True)

    def hidden_states(self, features: Tensor) -> Tensor:
        """Return the hidden state h for every frame."""
        hidden: Tensor = self.lstm(self.drop(features))[0]
        return hidden

    def classify(self, hidden: Tensor) -> Tensor:
        """Return the scores y, whose softmax is the confidence in each class."""
        scores: Tensor = self.classes(self.drop(hidden))
        return scores.tanh() if self.options.network.output_tanh else scores


class StreamingPredictor:
    """Carries a trained network's state through one sequence, as its images arrive."""

    def __init__(self, network: Prnn) -> None:
        self.network = network
        self._previous_image: Tensor | None = None
        self._state: tuple[Tensor, Tensor] | None = None

    @without_tf32()
    @torch.inference_mode()
    def predict(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """Return the probabilities after each image, as (images, classes)."""
        network, scores = self.network, []
        for batch in batched(images, _INFERENCE_BATCH_SIZE, strict=False):
            stack = torch.from_numpy(np.stack(batch)).to(network.classes.weight)
            features = network.encoder(network.channels(stack, self._previous_image))
            hidden, self._state = network.lstm(features, self._state)
            self._previous_image = stack[-1]
            scores.append(network.classify(hidden))
        return torch.cat(scores).double().softmax(dim=1).cpu().numpy()


def load_prnn(options: Options, weights: Mapping[str, np.ndarray], device: torch.device) -> Prnn:
    network = Prnn(options, len(weights["classes.bias"]))
    network.load_state_dict(to_tensors(weights))
    return network.eval().requires_grad_(False).to(device)
