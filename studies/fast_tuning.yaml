# Question: which values should the `fast` preset have, on three unlike data sets?
# Run:      bootvit study fast_tuning --out out/fast_tuning
# Cost:     3 data sets x 6 settings of the ViT, 3 guides for them, and 9 guides alone; about 12 CPU-minutes
# Expect:   a few points between the best and the worst setting; docs/measurements.md has the figures
# Limits:   the budgets are small, so they favour high rates and little regularisation. No run sees a test split.
#           Raise trials to 32 or more for verdicts on the factors.
recipe:
  train: {preset: fast, validations: 1, tests: 0}
design: sobol
trials: 6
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
  # The guide alone, which overfits a thousand unmirrored images.
  guide_shifts: &guide
    data.source: cifar10
    data.fraction: 0.0222
    data.flip: false
    data.policy: none
    model.name: guide_cnn
    optim: {lr: 2e-2, weight_decay: 0.3}
    train.flops: 1.3e12
  guide_cutmix: &cutmix {<<: *guide, data.cutmix: 1}
  guide_rand: {<<: *guide, data.policy: rand, data.magnitude: 5}
  guide_mixup: {<<: *guide, data.mixup: 0.4}
  guide_erase: {<<: *guide, data.erase: 0.5}
  guide_zoom: {<<: *guide, data.zoom: 0.5}
  guide_cutmix_rand: {<<: *cutmix, data.policy: rand, data.magnitude: 5}
  guide_cutmix_wide: {<<: *cutmix, model.width: 16}
  guide_cutmix_short: {<<: *cutmix, data.fraction: 0.05, data.flip: true, train.flops: 1e12}
