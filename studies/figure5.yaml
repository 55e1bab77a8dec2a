# Question: how does accuracy grow, epoch by epoch, under each way of training? (the paper's Figure 5)
# Run:      bootvit study figure5 --out out/figure5
# Cost:     9 settings x 3 seeds of 240 epochs; the paper's joint ViT-S run took 3.8 h on two A100s
# Expect:   not yet run
recipe:
  data: {val_fraction: 0} # nothing is chosen here, so every training image is used
  model: {patch_init: normal}
  train: {preset: paper, tests: 240}
design: grid
seeds: 3
space:
  data.source: [cifar10, cifar100]
arms:
  joint: {method.name: joint}
  shared: {method.name: shared, method.align: none} # the published curves used the plain mean
  vit: {method.name: scratch}
  agent: {method.name: agent, data.source: cifar100}
  mutual: {method.beta: 0, data.source: cifar100}
  features: {method.alpha: 0, data.source: cifar100}
report:
  curves:
    figure5ab:
      title: "Figure 5 (a) and (b): the ViT alone, and both networks of joint and shared training"
      metric: test_accuracy
      lines:
        - {label: ViT, arm: vit}
        - {label: ViT (joint), arm: joint}
        - {label: Agent (joint), arm: joint, network: agent}
        - {label: ViT (shared), arm: shared}
        - {label: Agent (shared), arm: shared, network: agent}
    figure5c:
      title: "Figure 5 (c): the two terms, apart and together"
      metric: test_accuracy
      lines:
        - {label: ViT, arm: vit}
        - {label: Agent, arm: agent}
        - {label: Mutual, arm: mutual}
        - {label: Feat, arm: features}
        - {label: Both, arm: joint}
