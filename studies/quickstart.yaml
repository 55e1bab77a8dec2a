# Question: on 8 px digits, does an agent help a small ViT, and which of the six factors matter?
# Run:      bootvit study quickstart --out out/quickstart
# Cost:     16 settings x 3 seeds, and the ViT alone; under 4 minutes on two CPU cores
# Expect:   joint above the ViT alone, and β the factor that matters; docs/measurements.md has the figures
# Limits:   the recipe was picked to show an effect in seconds a run. Under shifts and this learning rate the ViT
#           alone barely gets going, so the gain says more about speed of learning than about final accuracy.
recipe:
  data: {source: digits, crop: 0.125, val_fraction: 0.2}
  model: {depth: 2, width: 32, heads: 2, patch: 2, dropout: 0}
  optim: {lr: 1e-2, warmup: 0.1}
  train: {steps: 450, batch_size: 16, precision: fp32, validations: 6}
design: sobol
trials: 16
seeds: 3
space:
  method.alpha: {low: 0, high: 1}
  method.beta: {low: 0.1, high: 100, log: true}
  method.temperature: {low: 1, high: 20, log: true}
  method.decay: [linear, none]
  method.adaptation: [sequence, pool2d]
  data.fraction: [0.5, 1.0]
arms:
  joint: {method.name: joint}
  scratch: {method.name: scratch}
