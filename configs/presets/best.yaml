# The streams of best-depth, with appearance and motion from RGB.
depth: {model: builtin}
streams:
  depth-spatial: {source: depth, network: resnet18}
  depth-temporal: {source: mdmm, network: resnet18}
  depth-tracks: {source: depth, network: idt}
  rgb-spatial: {source: rgb, network: dinov2-base, frames: 3}
  rgb-tracks: {source: rgb, network: idt}
trajectories: {place_weight: 1.5}
