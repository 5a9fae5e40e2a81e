# best-depth's streams, with appearance and motion from RGB, in one SVM.
depth: {model: builtin}
streams:
  depth-tracks: {source: depth, network: idt}
  depth-spatial: {source: depth, network: resnet18}
  rgb-tracks: {source: rgb, network: idt}
  rgb-spatial: {source: rgb, network: dinov2}
fusion: {descriptors: joint}
