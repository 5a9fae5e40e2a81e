"""PRNN (Shi and Kim, 2017): a CNN-RNN on depth that uses skeletons only during training."""
