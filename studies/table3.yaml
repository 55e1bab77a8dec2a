# Question: how much does bootstrapping help on a fraction of ImageNet-1k? (the paper's Table 3)
# Run:      bootvit study table3 data.source=FOLDER --out out/table3
# Cost:     7 arms x 3 fractions x 3 seeds of 240 epochs
# Expect:   not yet run
# Limits:   crops come from each image's centre square, so the report shows no difference from the published figures
recipe:
  data: {source: imagenet, val_as_test: true, val_fraction: 0, centre: 0.875, flip: true, zoom: 0.6}
  model: {name: vit_b, patch_init: normal}
design: grid
seeds: 3
space:
  data.fraction: [0.05, 0.1, 0.5]
arms:
  joint: {method.name: joint}
  shared: {method.name: shared, method.align: none} # the published row used the plain mean
  vit: {method.name: scratch}
  agent: {method.name: agent}
  sam: {method.name: scratch, optim.sam: 0.1}
  sparse: {method.name: scratch, model.attention: entmax}
  resnet50: {model.name: resnet50, optim: {name: sgd, lr: 0.05, weight_decay: 5e-4}}
report:
  baseline: vit
  labels: {vit: ViT-B}
  tables:
    table3:
      title: "Table 3: ImageNet-1k by share of the training images"
      metric: test_accuracy
      costs: [parameters]
      columns: data.fraction
      rows:
        - {label: ResNet-50, arm: resnet50, published: {0.05: 35.43, 0.1: 50.86, 0.5: 70.05}}
        - {label: Agent-B, arm: agent, published: {0.05: 35.28, 0.1: 47.46, 0.5: 68.13}}
        - {label: ViT-B, arm: vit, published: {0.05: 16.60, 0.1: 28.11, 0.5: 63.40}}
        - {label: ViT-B-SAM, arm: sam, published: {0.05: 16.67, 0.1: 28.66, 0.5: 64.37}}
        - {label: ViT-B-Sparse, arm: sparse, published: {0.05: 10.39, 0.1: 28.92, 0.5: 66.01}}
        - {label: joint, arm: joint, published: {0.05: 36.01, 0.1: 49.73, 0.5: 71.36}}
        - {label: shared, arm: shared, published: {0.05: 33.06, 0.1: 45.75, 0.5: 66.48}}
