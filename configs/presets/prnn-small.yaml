# PRNN for a CPU: a small network on three views of the cropped person, with augmentation.
method: prnn
prnn:
  input: {size: 48, crop: true, views: 3, motion: true, stride: 3}
  network:
    widths: [16, 32, 64, 64]
    features: 128
    hidden: 128
    layers: 1
    output_tanh: false
    batch_norm: true
    dropout: 0.3
  training:
    learning_rate: 0.002
    augment: 1.5
    averaging: 6
    weight_decay: 0.05
    patience: 40
    finish: 20
  pretraining: {epochs: 40, joint_dropout: 0.5}
  learning: {epochs: 80}
  refining: {epochs: 20, rate_factor: 0.1}
