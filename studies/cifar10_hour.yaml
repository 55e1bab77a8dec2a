# Question: can a laptop pass the paper's ViT-S baseline on CIFAR-10 in an hour?
# Run:      bootvit study cifar10_hour --out out/cifar10_hour
# Cost:     one run and its guide, about an hour on two CPU cores with bf16; `bootvit plan` times your machine
# Expect:   about level with that baseline; docs/measurements.md has the figures
recipe:
  data: {source: cifar10}
  train: {preset: fast, flops: 5e14}
cpus: 2
report:
  tables:
    hour:
      title: CIFAR-10 in an hour, beside the paper's ViT-S alone after 240 epochs at 224 px
      metric: test_accuracy
      columns: [{label: top-1}]
      costs: [parameters, train_flops]
      rows: [{label: fast, arm: default, published: {top-1: 87.32}}]
