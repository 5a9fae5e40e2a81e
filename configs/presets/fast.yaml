# Depth at three frames a second, and a lighter network. A third stream makes up the accuracy.
frames: {fps: 3}
depth: {model: builtin, keyframe_rate: null}
stdn: {window: 4}
motion: {length: 1}
streams:
  depth-spatial: {source: depth, network: resnet18}
  depth-temporal: {source: mdmm, network: resnet18}
  depth-moments: {source: moments, network: resnet18}
