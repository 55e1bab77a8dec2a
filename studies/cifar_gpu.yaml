# Question: with a GPU's budget, does `fast` reach the published record for a stock ViT trained from scratch?
# Run:      bootvit study cifar_gpu --out out/cifar_gpu
# Cost:     2 data sets x 3 seeds of 3e17 FLOPs, each with its guide, on a GPU; `bootvit plan` times your machine
# Expect:   not yet run. The aims are test accuracies of 96.6 on CIFAR-10 and 82.5 on CIFAR-100
# Limits:   no value here has been tuned at this size. The published figures are Gani et al.'s (2022), whose protocol
#           differs: they first train without labels on the same images.
recipe:
  data: {magnitude: 9, erase: 0.25, cutmix: 1, smoothing: 0.1}
  model: {drop_path: 0.1}
  method: {guide_width: 128, guide_share: 0.1, guide_weight_decay: 0.1}
  train: {preset: fast, flops: 3e17}
design: grid
seeds: 3
space:
  data.source: [cifar10, cifar100]
report:
  tables:
    record:
      title: A stock ViT from scratch
      metric: test_accuracy
      costs: [parameters, train_flops]
      rows: [{label: fast, arm: default, published: {cifar10: 96.41, cifar100: 79.15}}]
