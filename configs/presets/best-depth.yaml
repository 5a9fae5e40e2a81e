# The best that we found from depth alone: its trajectories and its shapes, in one SVM.
depth: {model: builtin}
streams:
  depth-tracks: {source: depth, network: idt}
  depth-spatial: {source: depth, network: resnet18}
fusion: {descriptors: joint}
