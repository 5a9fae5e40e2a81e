# What a depth sensor's recordings get, under any --config and --set.
depth: {model: sensor, map_size: 240}
stdn: {method: none}  # a sensor's scale does not drift
streams:
  motion-hog: {source: motion-views, network: hog}
  pose-resnet: {source: pose-views, network: resnet18-early}
svm: {loss: squares, c: 30, folds: 5}
