# The paper's pipeline with a token of fine-tuning, to see every stage and every table row run.
depth: {model: builtin, keyframe_rate: null}
features: {frames: 1, clips: 1}
streams:
  depth-spatial: {source: depth, network: resnet18, tuned: true}
  depth-temporal: {source: mdmm, network: resnet18, tuned: true}
tuning:
  spatial: &flat {steps: 10, decay_every: 8, batch_size: 8, learning_rate: 0.001, dropout: [0, 0], frozen_layers: 15}
  temporal: *flat
  c3d: {steps: 3, decay_every: 3, batch_size: 4, learning_rate: 0.0001, frozen_layers: 9}
  validation: 0.2
  test_frames: 1
  test_crops: 1
codebook: {centers: 32}
trajectories: {gaussians: 32}
tables: {network: resnet18, tuned: true}
