# Question: given the same training FLOPs, does a guide help a ViT on a small data set, and how near is it to a CNN?
# Run:      bootvit study compare data.source=./photos data.fraction=1 --out out/compare
# Cost:     4 methods x 3 budgets x 6 rates x 3 seeds; about 11 CPU-hours, four fifths of it for the largest budget
# Expect:   on CIFAR-10, fast far above the ViT alone and below the CNN; docs/measurements.md has the figures
# Limits:   the networks and budgets are small. With a GPU, raise the budgets a hundredfold: the sizes follow.
recipe:
  # So every arm has Muon and the same augmentation, and every ViT the same size and the local start.
  train: {preset: fast, validations: 3}
  data: {source: cifar10, fraction: 0.05}
design: grid
seeds: 3
space:
  train.flops: [6e11, 3e12, 1.5e13]
  optim.lr: [2.5e-3, 5e-3, 1e-2, 2e-2, 4e-2, 8e-2]
arms:
  fast: {}
  vit: {method.name: scratch}
  joint: {method.name: joint, method.beta: 0.5} # the preset's β slows it, as the agent starts out random
  cnn: {model.name: guide_cnn, optim.weight_decay: 0.3}
report:
  tuned: true
  baseline: vit
  tables:
    compare:
      title: Equal compute, each method at its best rate
      metric: test_accuracy
      columns: train.flops
      rows: &methods
        - {label: fast, arm: fast}
        - {label: ViT alone, arm: vit}
        - {label: joint, arm: joint}
        - {label: the guide CNN alone, arm: cnn}
  curves:
    compute: {title: Accuracy against compute, panels: train.flops, against: train_flops, lines: *methods}
