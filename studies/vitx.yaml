# Question: do cross-covariance attention and a depth-wise shortcut help a ViT on small data? (ViT-X's Table 1)
# Run:      bootvit study vitx --out out/vitx
# Cost:     10 arms x 3 data sets x 3 seeds of 100 epochs at 224 px
# Expect:   not yet run
# Limits:   the published figures are doubtful and no target: most of the baselines repeat those of an earlier paper
#           that trained three times as long. The paper tests neither part alone; the last two rows do.
recipe:
  data: {val_fraction: 0, centre: 0.875, zoom: 0.08, augment: deit}
  method: {name: scratch}
  optim: {lr: 5e-4, warmup: 0.2, decay_all: false, clip: 5}
  train: {epochs: 100, batch_size: 128, tests: 20}
design: grid
seeds: 3
space:
  data.source: [cifar10, cifar100, tiny_imagenet]
arms:
  vit_ti: {model.name: deit_ti}
  vit_ti_no_pe: {model.name: deit_ti, model.positions: false}
  vitx_ti: {model.name: vitx_ti}
  vitx_ti_no_pe: {model.name: vitx_ti, model.positions: false}
  vit_s: {model.name: deit_s}
  vit_s_no_pe: {model.name: deit_s, model.positions: false}
  vitx_s: {model.name: vitx_s}
  vitx_s_no_pe: {model.name: vitx_s, model.positions: false}
  xca_only: {model.name: vitx_ti, model.shortcut: 0}
  shortcut_only: {model.name: vitx_ti, model.attention: softmax}
report:
  tables:
    table1:
      title: "Table 1: ViT-X, with and without position embeddings (PE)"
      metric: test_accuracy
      costs: [parameters]
      rows:
        - {label: ViT-Tiny, arm: vit_ti, baseline: vit_ti,
           published: {cifar10: 93.9, cifar100: 73.68, tiny_imagenet: 59}}
        - {label: ViT-Tiny (no PE), arm: vit_ti_no_pe, baseline: vit_ti,
           published: {cifar10: 87.8, cifar100: 64.41, tiny_imagenet: 53.15}}
        - {label: ViT-Tiny-X, arm: vitx_ti, baseline: vit_ti,
           published: {cifar10: 95.7, cifar100: 77, tiny_imagenet: 64}}
        - {label: ViT-Tiny-X (no PE), arm: vitx_ti_no_pe, baseline: vit_ti,
           published: {cifar10: 95.6, cifar100: 76.4, tiny_imagenet: 63.2}}
        - {label: ViT-Small, arm: vit_s, baseline: vit_s,
           published: {cifar10: 95.09, cifar100: 73.9, tiny_imagenet: 60.9}}
        - {label: ViT-Small (no PE), arm: vit_s_no_pe, baseline: vit_s,
           published: {cifar10: 89.2, cifar100: 66, tiny_imagenet: 53.98}}
        - {label: ViT-Small-X, arm: vitx_s, baseline: vit_s,
           published: {cifar10: 96.4, cifar100: 79.6, tiny_imagenet: 66.7}}
        - {label: ViT-Small-X (no PE), arm: vitx_s_no_pe, baseline: vit_s,
           published: {cifar10: 96.31, cifar100: 79.7, tiny_imagenet: 66.4}}
        - {label: "Tiny, attention only", arm: xca_only, baseline: vit_ti}
        - {label: "Tiny, shortcut only", arm: shortcut_only, baseline: vit_ti}
  curves:
    figure6:
      title: Accuracy by epoch
      metric: test_accuracy
      lines: &pair [{label: ViT-Tiny, arm: vit_ti}, {label: ViT-Tiny-X, arm: vitx_ti}]
    figure7: {title: Training loss by epoch, metric: loss.vit_labels, lines: *pair}
