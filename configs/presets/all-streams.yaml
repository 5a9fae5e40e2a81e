# The default, with the paper's baseline difference stream reported beside it.
streams:
  depth-spatial: {source: depth}
  depth-temporal: {source: mdmm}
  depth-difference: {source: difference}
fusion:
  streams: [depth-spatial, depth-temporal]
