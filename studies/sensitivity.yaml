# Question: which of the six factors matter at the paper's size, on CIFAR-100?
# Run:      bootvit study sensitivity --address auto --out s3://BUCKET/sensitivity
# Cost:     32 settings x 3 fractions x 2 seeds of up to 240 epochs, and the ViT alone; see `bootvit plan sensitivity`
# Expect:   not yet run
recipe:
  data: {source: cifar100}
  train: {preset: paper}
design: sobol
trials: 96
seeds: 2
space:
  method.alpha: {low: 0, high: 1}
  method.beta: {low: 0.1, high: 100, log: true}
  method.temperature: {low: 1, high: 20, log: true}
  method.decay: [linear, none]
  method.adaptation: [sequence, pool2d]
  data.fraction: [0.1, 0.5, 1.0]
arms:
  joint: {method.name: joint}
  baseline: {method.name: scratch}
