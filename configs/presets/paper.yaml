# Depth2Action as published for UCF101 and HMDB51: two fine-tuned VGG-16s, with early fusion.
# The schedules under `tuning` are the paper's by default. It wants GPUs.
frames: {size: 256}
depth: {model: eigen, keyframe_rate: null}
features: {frames: 1024}  # every frame
streams:
  depth-spatial: {source: depth, tuned: true}
  depth-temporal: {source: mdmm, tuned: true}
tuning: {validation: 0}
tables: {tuned: true}
