# Depth2Action as published for ActivityNet: a fine-tuned C3D, with early fusion.
# It needs features.c3d_checkpoint, and wants GPUs.
depth: {model: eigen, keyframe_rate: null}
features: {clips: 100}  # spread over the whole video
streams:
  depth-c3d: {source: depth, network: c3d, tuned: true}
tuning: {validation: 0}
tables: {tuned: true}
