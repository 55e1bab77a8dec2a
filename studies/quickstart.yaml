# Question: on 8 px digits, does an agent help a small ViT that is trained well, and which of the six factors matter?
# Run:      bootvit study quickstart --out out/quickstart
# Cost:     64 settings under 2 fractions, and the ViT alone; about 7 CPU-minutes
# Expect:   the ViT alone above 90 % on all of the data, and a gain on a twentieth; docs/measurements.md has the figures
# Limits:   one seed, so the smaller fraction is one draw of 50 images. Add seeds=3 to see how much that matters.
recipe:
  data: {source: digits, val_fraction: 0.3}
  model: {depth: 2, width: 32, heads: 2, patch: 2, dropout: 0, pool: mean, local_start: true}
  optim: {name: muon, lr: 2e-2, schedule: linear, warmup: 0.1, weight_decay: 0.1, decay_all: false, clip: null}
  train: {preset: paper, steps: 125, batch_size: 16, precision: fp32, validations: 4}
design: sobol
trials: 128
space:
  method.alpha: {low: 0, high: 1}
  method.beta: {low: 0.1, high: 100, log: true}
  method.temperature: {low: 1, high: 20, log: true}
  method.decay: [linear, none]
  method.adaptation: [sequence, pool2d]
  data.fraction: [0.05, 1.0]
arms:
  joint: {method.name: joint}
  scratch: {method.name: scratch}
report:
  labels: {scratch: ViT alone}
