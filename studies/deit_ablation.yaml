# Question: which parts of DeiT's recipe matter, and what does a higher resolution add? (DeiT's Tables 8 and 10)
# Run:      bootvit study deit_ablation data.source=FOLDER --out out/deit_ablation
# Cost:     12 runs of 300 epochs and 4 fine-tunings
# Expect:   not yet run
# Limits:   crops come from each image's centre square and the rate ends at 0, so no difference from the paper is shown;
#           only the full recipe is fine-tuned, and the paper gives no rate for SGD, so ours are guesses
recipe:
  data: {source: imagenet, val_as_test: true, val_fraction: 0, fit: centre, centre: 0.875, flip: true, zoom: 0.08, augment: deit, repeats: 3}
  model: {name: deit_b, drop_path: 0.1}
  method: {name: scratch}
  optim: {lr: 1e-3, warmup: 0.0167, decay_all: false, clip: null}
  train: {epochs: 300, batch_size: 1024, accumulate: 16, tests: 20} # pieces of 64 fit a 24 GB GPU
design: grid
arms:
  full: {}
  sgd: {optim.name: sgd, optim.lr: 0.1, optim.weight_decay: 1e-4}
  no_rand: {data.policy: none}
  auto: {data.policy: auto_imagenet}
  no_mixup: {data.mixup: 0}
  no_cutmix: {data.cutmix: 0}
  no_mixing: {data.mixup: 0, data.cutmix: 0}
  no_erasing: {data.erase: 0}
  no_depth: {model.drop_path: 0}
  no_repeats: {data.repeats: 1}
  dropout: {model.dropout: 0.1}
  ema: {optim.ema: 0.99996}
  at_384: &larger
    model.init: arm:full
    data.image_size: 384
    data.centre: 1
    model.drop_path: 0
    optim.lr: 5e-6
    optim.weight_decay: 1e-8
    train: {epochs: 30, batch_size: 512}
  at_320: {<<: *larger, data.image_size: 320}
  at_160: {<<: *larger, data.image_size: 160}
  sgd_384: {<<: *larger, optim.name: sgd, optim.lr: 0.01}
report:
  baseline: full
  tables:
    table8:
      title: "Table 8: ablation; the paper's runs without erasing or stochastic depth failed to train"
      metric: test_accuracy
      columns: [{label: top-1}]
      rows:
        - {label: "DeiT-B's recipe", arm: full, published: {top-1: 81.8}}
        - {label: "SGD", arm: sgd, published: {top-1: 74.5}}
        - {label: "no RandAugment", arm: no_rand, published: {top-1: 79.6}}
        - {label: "AutoAugment instead", arm: auto, published: {top-1: 81.2}}
        - {label: "no Mixup", arm: no_mixup, published: {top-1: 78.7}}
        - {label: "no CutMix", arm: no_cutmix, published: {top-1: 80.0}}
        - {label: "neither", arm: no_mixing, published: {top-1: 75.8}}
        - {label: "no erasing", arm: no_erasing, published: {top-1: 4.3}}
        - {label: "no stochastic depth", arm: no_depth, published: {top-1: 3.4}}
        - {label: "no repeats", arm: no_repeats, published: {top-1: 76.5}}
        - {label: "with dropout", arm: dropout, published: {top-1: 81.3}}
        - {label: "with EMA", arm: ema, published: {top-1: 81.9}}
    table10:
      title: "Table 10: fine-tuning at other sizes"
      metric: test_accuracy
      columns: [{label: top-1}]
      rows:
        - {label: "160 px", arm: at_160, published: {top-1: 79.9}}
        - {label: "224 px", arm: full, published: {top-1: 81.8}}
        - {label: "320 px", arm: at_320, published: {top-1: 82.7}}
        - {label: "384 px", arm: at_384, published: {top-1: 83.1}}
        - {label: "384 px, with SGD", arm: sgd_384, published: {top-1: 83.1}}
