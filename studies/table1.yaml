# Question: how do the ViT alone, its agent, and joint and shared training compare on CIFAR? (the paper's Table 1)
# Run:      bootvit study table1 --out out/table1
# Cost:     14 arms x 2 data sets x 3 seeds of 240 epochs; the paper's joint ViT-S run took 3.8 h on two A100s
# Expect:   not yet run
# Limits:   the pre-trained rows need ImageNet, so they are the study table1_pretrained
recipe:
  data: {val_fraction: 0} # nothing is chosen here, so every training image is used
  model: {patch_init: normal}
  train: {preset: paper}
design: grid
seeds: 3
space:
  data.source: [cifar10, cifar100]
arms:
  joint_s: {method.name: joint}
  joint_b: {method.name: joint, model.name: vit_b}
  shared_s: {method.name: shared, method.align: none} # the published rows used the plain mean
  shared_b: {method.name: shared, method.align: none, model.name: vit_b}
  vit_s: {method.name: scratch}
  vit_b: {method.name: scratch, model.name: vit_b}
  agent_s: {method.name: agent}
  agent_b: {method.name: agent, model.name: vit_b}
  sam_s: {method.name: scratch, optim.sam: 0.1}
  sam_b: {method.name: scratch, optim.sam: 0.1, model.name: vit_b}
  sparse_s: {method.name: scratch, model.attention: entmax}
  sparse_b: {method.name: scratch, model.attention: entmax, model.name: vit_b}
  resnet50: {model.name: resnet50, optim: &sgd {name: sgd, lr: 0.05, weight_decay: 5e-4}}
  efficientnet: {model.name: efficientnet_b2, optim: *sgd}
report:
  paper_recipe: {data.val_fraction: 0, model.patch_init: normal}
  tables:
    table1:
      title: "Table 1: CIFAR-10 and CIFAR-100"
      metric: test_accuracy
      costs: [parameters, flops]
      columns: data.source
      rows:
        - {notes: {group: CNN}, label: EfficientNet-B2, arm: efficientnet, published: {cifar10: 94.14, cifar100: 75.55}}
        - {notes: {group: CNN}, label: ResNet-50, arm: resnet50, published: {cifar10: 94.92, cifar100: 77.57}}
        - {notes: {group: CNN}, label: Agent-S, arm: agent_s, published: {cifar10: 94.18, cifar100: 74.62}}
        - {notes: {group: CNN}, label: Agent-B, arm: agent_b, published: {cifar10: 94.83, cifar100: 74.78}}
        - {notes: {group: ViT}, label: ViT-S, arm: vit_s, published: {cifar10: 87.32, cifar100: 61.25}}
        - {notes: {group: ViT}, label: ViT-S-SAM, arm: sam_s, published: {cifar10: 87.77, cifar100: 62.60}}
        - {notes: {group: ViT}, label: ViT-S-Sparse, arm: sparse_s, published: {cifar10: 87.43, cifar100: 62.29}}
        - {notes: {group: ViT}, label: ViT-B, arm: vit_b, published: {cifar10: 79.24, cifar100: 53.07}}
        - {notes: {group: ViT}, label: ViT-B-SAM, arm: sam_b, published: {cifar10: 86.57, cifar100: 58.18}}
        - {notes: {group: ViT}, label: ViT-B-Sparse, arm: sparse_b, published: {cifar10: 83.87, cifar100: 57.22}}
        - {notes: {group: joint}, label: Agent-S, arm: joint_s, network: agent,
           published: {cifar10: 94.90, cifar100: 74.06}}
        - {notes: {group: joint}, label: ViT-S, arm: joint_s, baseline: vit_s,
           published: {cifar10: 95.14, cifar100: 76.19}}
        - {notes: {group: joint}, label: Agent-B, arm: joint_b, network: agent,
           published: {cifar10: 95.06, cifar100: 76.57}}
        - {notes: {group: joint}, label: ViT-B, arm: joint_b, baseline: vit_b,
           published: {cifar10: 95.00, cifar100: 77.83}}
        - {notes: {group: shared}, label: Agent-S, arm: shared_s, network: agent,
           published: {cifar10: 93.22, cifar100: 74.06}}
        - {notes: {group: shared}, label: ViT-S, arm: shared_s, baseline: vit_s,
           published: {cifar10: 93.72, cifar100: 75.50}}
        - {notes: {group: shared}, label: Agent-B, arm: shared_b, network: agent,
           published: {cifar10: 92.66, cifar100: 74.11}}
        - {notes: {group: shared}, label: ViT-B, arm: shared_b, baseline: vit_b,
           published: {cifar10: 93.34, cifar100: 75.71}}
