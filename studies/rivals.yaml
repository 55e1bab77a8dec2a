# Question: given the same training FLOPs, which of the published ways of training a ViT on few images is best?
# Run:      bootvit study rivals data.source=./photos data.fraction=1 --out out/rivals
# Cost:     10 methods x 3 rates x 3 seeds, and 6 first stages; about an hour on two CPU cores with bf16
# Expect:   on CIFAR-10, ViT-X first and bootstrapping last; docs/measurements.md has the figures
# Limits:   the networks and the budget are small, and short runs favour methods with a cheap step. With a GPU, raise
#           train.flops a hundredfold, and the model's size and data.image_size with it.
recipe:
  data: {source: cifar10, fraction: 0.05, image_size: 32}
  model: {name: vit_s, depth: 3, width: 48, heads: 4, dropout: 0}
  method: {name: scratch}
  optim: {warmup: 0.1, decay_all: false}
  train: {flops: 3e12, validations: 5}
design: grid
seeds: 3
space:
  optim.lr: [3e-3, 1e-3, 1e-2]
arms:
  joint: {method.name: joint}
  vit: {}
  vit_augmented: {data.augment: deit}
  shared: {method.name: shared}
  joint_augmented: {method.name: joint, data.augment: deit}
  deit: {model.distilled: true, method: {name: distil, teacher: "arm:teacher"}, data.augment: deit}
  vitx: {model.attention: xca, model.shortcut: 1}
  mlit: &mlit {model.name: mlit_xxs, model.hidden_first: 48, model.hidden_last: 24}
  mmlit: {<<: *mlit, model.init: "arm:pretraining", optim.layer_decay: 0.9}
  cnn: {method.name: agent}
  # First stages. Their rate is fixed, so each trains once a seed, and it is paid for by the run that builds on it.
  teacher: {method.name: agent, optim.lr: 3e-3, train.share: 0.4}
  pretraining:
    <<: *mlit
    method: {name: mae, decoder_depth: 1, decoder_width: 48, decoder_hidden: 48}
    optim.lr: 3e-3
    train.share: 0.4
report:
  tuned: true
  baseline: vit_augmented
  tables:
    rivals:
      title: Equal compute, each method at its best rate
      metric: test_accuracy
      costs: [parameters, train_flops, time]
      rows: &methods
        - {label: ViT alone, arm: vit}
        - {label: "ViT, DeiT's augmentation", arm: vit_augmented}
        - {label: joint, arm: joint}
        - {label: shared, arm: shared}
        - {label: "joint, DeiT's augmentation", arm: joint_augmented}
        - {label: DeiT distillation, arm: deit}
        - {label: ViT-X, arm: vitx}
        - {label: mLiT, arm: mlit}
        - {label: mmLiT, arm: mmlit}
        - {label: small CNN, arm: cnn}
  curves:
    compute: {title: Accuracy against compute, against: train_flops, lines: *methods}
