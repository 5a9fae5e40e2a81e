"""PRNN (Shi and Kim, 2017): a CNN-RNN on depth, trained with skeletons that it never sees again."""
