# Question: what do the mutual term, the feature term, its decay and its adaptation each add? (the paper's Table 4)
# Run:      bootvit study table4 --out out/table4
# Cost:     7 arms x 3 seeds of 240 epochs; the paper's runs took 3.3 to 6.6 h each on two A100s
# Expect:   not yet run
recipe:
  data: {source: cifar100, val_fraction: 0} # nothing is chosen here, so every training image is used
  model: {patch_init: normal}
  train: {preset: paper}
design: grid
seeds: 3
arms:
  both: {}
  both_no_decay: {method.decay: none}
  features: {method.alpha: 0}
  features_no_decay: {method.alpha: 0, method.decay: none}
  features_pool2d: {method.alpha: 0, method.adaptation: pool2d}
  mutual: {method.beta: 0}
  baseline: {method.name: scratch}
report:
  paper_recipe: {data.source: cifar100, data.val_fraction: 0, model.patch_init: normal}
  tables:
    table4:
      title: "Table 4: ablation of ViT-S trained jointly"
      metric: test_accuracy
      costs: [train_flops]
      columns: data.source
      rows:
        - {label: baseline, arm: baseline, published: {cifar100: 61.25}}
        - {label: KD only, notes: {mutual: "yes"}, arm: mutual, published: {cifar100: 67.16}}
        - {label: Feat only, notes: {features: no decay}, arm: features_no_decay, published: {cifar100: 73.59}}
        - {label: Feat only, notes: {features: "yes"}, arm: features, published: {cifar100: 74.94}}
        - {label: Feat only, notes: {features: AP-2D}, arm: features_pool2d, published: {cifar100: 71.06}}
        - {label: both, notes: {mutual: "yes", features: no decay}, arm: both_no_decay, published: {cifar100: 75.15}}
        - {label: both, notes: {mutual: "yes", features: "yes"}, arm: both, published: {cifar100: 76.19}}
