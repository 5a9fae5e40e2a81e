# The best that we found from depth alone: the paper's two streams, and trajectories on the depth.
depth: {model: builtin}
streams:
  depth-spatial: {source: depth, network: resnet18}
  depth-temporal: {source: mdmm, network: resnet18}
  depth-tracks: {source: depth, network: idt}
trajectories: {place_weight: 1.5}
