# Question: on 2,500 CIFAR-10 images, how much does joint training add to a small ViT?
# Run:      bootvit study cifar10_small --out out/cifar10_small
# Cost:     2 arms x 3 seeds; about half an hour on two CPU cores with bf16
# Expect:   joint 9 to 10 points above the ViT alone; docs/measurements.md has the figures
recipe:
  data: {source: cifar10, image_size: 32, fraction: 0.0556} # 250 a class, of the 4,500 that validation leaves
  model: {depth: 3, width: 48, heads: 3, patch: 4, dropout: 0}
  optim: {lr: 3e-3, warmup: 0.1}
  train: {preset: paper, epochs: 120, batch_size: 64, validations: 10}
design: grid
seeds: 3
arms:
  joint: {method.name: joint}
  scratch: {method.name: scratch}
