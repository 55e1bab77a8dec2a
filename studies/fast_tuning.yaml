# Question: which values should the `fast` preset give the ViT, on three unlike data sets?
# Run:      bootvit study fast_tuning --out out/fast_tuning
# Cost:     3 data sets x 16 settings, and one guide for each data set
# Expect:   docs/measurements.md has the figures
# Limits:   the budgets are small, so they favour high rates and little regularisation. No run sees a test split.
recipe:
  train: {preset: fast, validations: 1, tests: 0}
design: sobol
trials: 16
space:
  optim.lr: {low: 6e-3, high: 4e-2, log: true}
  optim.weight_decay: {low: 0.03, high: 0.4, log: true}
  method.beta: {low: 1.5, high: 50, log: true}
  method.alpha: {low: 0, high: 2}
  method.decay: [linear, none]
  model.heads: [3, 4]
arms:
  cifar10: {data: {source: cifar10, fraction: 0.05}, train.flops: 1.2e12}
  fashion: {data: {source: fashion_mnist, fraction: 0.02, flip: true}, train.flops: 4e11}
  digits: {data: {source: digits, fraction: 0.1, val_fraction: 0.5}, train.flops: 6e10}
