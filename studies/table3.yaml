# Question: how much does bootstrapping help on a fraction of ImageNet-1k? (the paper's Table 3)
# Run:      bootvit study table3 data.source=FOLDER --out out/table3
# Cost:     4 arms x 3 fractions x 3 seeds of 240 epochs
# Expect:   not yet run
# Limits:   at 224 px ImageNet is past the 16 GiB of decoded images that a source may hold, and the paper's random
#           resized crop is missing. So the report shows the published figures, but no difference from them.
recipe:
  data: {source: imagenet, val_fraction: 0} # Parquet files, with ImageNet's validation images named test-*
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
report:
  tables:
    table3:
      title: "Table 3: ImageNet-1k by share of the training images"
      metric: test_accuracy
      columns: data.fraction
      rows:
        - {label: Agent-B, arm: agent, published: {0.05: 35.28, 0.1: 47.46, 0.5: 68.13}}
        - {label: ViT-B, arm: vit, published: {0.05: 16.60, 0.1: 28.11, 0.5: 63.40}}
        - {label: joint, arm: joint, published: {0.05: 36.01, 0.1: 49.73, 0.5: 71.36}}
        - {label: shared, arm: shared, published: {0.05: 33.06, 0.1: 45.75, 0.5: 66.48}}
