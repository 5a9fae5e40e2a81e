# PRNN at the paper's size, which the settings under `prnn` have by default. It wants a GPU.
method: prnn
