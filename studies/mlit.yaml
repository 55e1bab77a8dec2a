# Question: what does masked pre-training on CIFAR-100 add to mLiT? (mLiT's Tables 7 and 8, as far as we have them)
# Run:      bootvit study mlit --out out/mlit
# Cost:     3 pre-trainings of 4,000 to 8,000 epochs, 3 fine-tunings of 300 and 8 runs of 100
# Expect:   not yet run
# Limits:   most of the recipe is not the paper's own; docs/methods.md says which parts. The published figures are
#           second-hand, and those of XS and XXS are worked out from gaps that the paper states.
recipe:
  data: {val_fraction: 0, zoom: 0.8, policy: auto_cifar}
  model: {name: mlit_s}
  method: {name: scratch}
  optim: {lr: 8.75e-3, warmup: 0.1, decay_all: false, clip: null} # 5e-3 x 448 / 256
  train: {epochs: 100, batch_size: 448, tests: 20}
design: grid
space:
  data.source: [cifar100, cifar10, flowers102, svhn]
arms:
  mmlit_s: {model.init: "arm:pretrain_s", optim.layer_decay: 0.9}
  mlit_s: {optim.lr: 1.75e-3}
  long_s: &long {data.source: cifar100, model.init: "arm:pretrain_s", optim.layer_decay: 0.9, optim.warmup: 0.067,
                 train.epochs: 300}
  long_xs: {<<: *long, model.name: mlit_xs, model.init: "arm:pretrain_xs"}
  long_xxs: {<<: *long, model.name: mlit_xxs, model.init: "arm:pretrain_xxs"}
  pretrain_s: &pretrain
    data: {source: cifar100, zoom: 0.6, policy: none}
    method.name: mae
    optim.warmup: 0.05
    optim.lr: 9.84e-4 # 3e-4 x 840 / 256
    train: {epochs: 4000, batch_size: 840}
  pretrain_xs: {<<: *pretrain, model.name: mlit_xs, optim.lr: 1.5e-3, train: {epochs: 6000, batch_size: 1280}}
  pretrain_xxs: {<<: *pretrain, model.name: mlit_xxs, optim.lr: 1.5e-3, train: {epochs: 8000, batch_size: 1280}}
report:
  baseline: mlit_s
  tables:
    table8:
      title: "Table 8: 100 epochs"
      metric: test_accuracy
      rows:
        - {label: mLiT-S, arm: mlit_s, published: {cifar100: 60.58}}
        - {label: mmLiT-S, arm: mmlit_s, published: {cifar100: 78.18}}
    table7:
      title: "Table 7: CIFAR-100 after 300 epochs"
      metric: test_accuracy
      columns: [{label: top-1}]
      rows:
        - {label: mmLiT-S, arm: long_s, baseline: long_s, published: {top-1: 79.15}}
        - {label: mmLiT-XS, arm: long_xs, baseline: long_s, published: {top-1: 76.8}}
        - {label: mmLiT-XXS, arm: long_xxs, baseline: long_s, published: {top-1: 75.0}}
  curves:
    figure6:
      title: Pre-training loss on the hidden patches
      metric: loss.hidden
      lines: [{label: S, arm: pretrain_s}, {label: XS, arm: pretrain_xs}, {label: XXS, arm: pretrain_xxs}]
