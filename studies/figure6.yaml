# Question: how much do α, β and T matter on CIFAR-100? (the paper's Figure 6, with error bars)
# Run:      bootvit study figure6 --out out/figure6
# Cost:     32 settings x 2 seeds of 240 epochs, and the ViT alone; the paper's run took 3.8 h on two A100s
# Expect:   not yet run; the paper finds that α and T matter little and that a larger β helps
recipe:
  data: {source: cifar100}
  model: {patch_init: normal}
  train: {preset: paper}
design: sobol
trials: 32
seeds: 2
space:
  method.alpha: {low: 0, high: 1}
  method.beta: {low: 0, high: 10}
  method.temperature: {low: 1, high: 20}
arms:
  joint: {method.name: joint}
  baseline: {method.name: scratch}
