# Question: how well do the paper's ViTs do on CIFAR after pre-training on ImageNet? (Table 1's pre-trained rows)
# Run:      bootvit study table1_pretrained --out out/table1_pretrained      with ImageNet in ./imagenet
# Cost:     2 ImageNet runs and 4 CIFAR runs for each of 3 seeds, all of 240 epochs
# Expect:   not yet run
# Limits:   the paper gives neither recipe, so both are ours. ViT-B has DeiT-S's size, so
#           timm/deit_small_patch16_224.fb_in1k can stand in for arm:imagenet_b.
recipe:
  data: {val_fraction: 0}
  method: {name: scratch}
design: grid
seeds: 3
space:
  data.source: [cifar10, cifar100]
arms:
  pretrained_s: {model.name: vit_s, model.init: "arm:imagenet_s", optim.lr: 1e-4}
  pretrained_b: {model.name: vit_b, model.init: "arm:imagenet_b", optim.lr: 1e-4}
  imagenet_s: &imagenet
    model.name: vit_s
    data: {source: imagenet, centre: 0.875, flip: true, zoom: 0.08, augment: deit}
    optim.warmup: 0.02
    train: {batch_size: 1024, accumulate: 8} # pieces of 128 fit a 24 GB GPU
  imagenet_b: {<<: *imagenet, model.name: vit_b}
report:
  tables:
    table1_pretrained:
      title: "Table 1: pre-trained on ImageNet-1k"
      metric: test_accuracy
      costs: [parameters, flops]
      rows:
        - {label: ViT-S, arm: pretrained_s, published: {cifar10: 95.70, cifar100: 80.91}}
        - {label: ViT-B, arm: pretrained_b, published: {cifar10: 97.17, cifar100: 84.95}}
