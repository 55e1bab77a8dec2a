# Question: how well does DeiT-B transfer from ImageNet, and what does it reach on CIFAR-10 alone? (DeiT's Table 7)
# Run:      bootvit study deit_transfer --out out/deit_transfer      with ImageNet in ./imagenet
# Cost:     one ImageNet run of 300 epochs, 3 fine-tunings of 1,000 and one CIFAR-10 run of 7,200
# Expect:   not yet run
# Limits:   the paper gives no transfer recipe; this is its first author's. Cars, iNaturalist and distilled rows are left out.
recipe:
  data: {val_fraction: 0, centre: 0.875, flip: true, zoom: 0.08, augment: deit, repeats: 3}
  model: {name: deit_b, drop_path: 0.1}
  method: {name: scratch}
  optim: {lr: 1e-3, warmup: 0.0167, decay_all: false, clip: null}
  train: {epochs: 300, batch_size: 1024, accumulate: 16, tests: 20} # pieces of 64 fit a 24 GB GPU
design: grid
space:
  data.source: [cifar10, cifar100, flowers102]
arms:
  transferred:
    model: {init: "arm:imagenet", drop_path: 0}
    data.erase: 0
    optim: {name: sgd, lr: 0.01, weight_decay: 1e-4}
    train: {epochs: 1000, batch_size: 768}
  alone: {data.source: cifar10, train.epochs: 7200, optim.warmup: 0.0007}
  imagenet: {data.source: imagenet}
report:
  tables:
    table7:
      title: "Table 7: transfer"
      metric: test_accuracy
      rows:
        - {label: from ImageNet, arm: transferred, published: {cifar10: 99.1, cifar100: 90.8, flowers102: 98.4}}
        - {label: from scratch, arm: alone, published: {cifar10: 97.5}}
