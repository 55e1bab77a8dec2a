# Question: does the agent's architecture matter? (the paper's Table 5)
# Run:      bootvit study table5 --out out/table5
# Cost:     5 settings x 3 seeds of 240 epochs; the paper's joint ViT-S run took 3.8 h on two A100s
# Expect:   not yet run
recipe:
  data: {source: cifar100, val_fraction: 0} # nothing is chosen here, so every training image is used
  model: {patch_init: normal}
  train: {preset: paper}
design: grid
seeds: 3
space:
  method.agent: [base, res-like]
arms:
  joint: {method.name: joint}
  agent: {method.name: agent}
  baseline: {method.name: scratch}
report:
  paper_recipe: {data.source: cifar100, data.val_fraction: 0, model.patch_init: normal}
  tables:
    table5:
      title: "Table 5: the agent's architecture (published figures are for CIFAR-100)"
      metric: test_accuracy
      costs: []
      columns:
        - {label: Agent-S alone, arm: agent}
        - {label: ViT-S joint, arm: joint}
        - {label: Agent-S joint, arm: joint, network: agent, baseline: agent}
      rows:
        - label: base
          where: {method.agent: base}
          published: {Agent-S alone: 72.73, ViT-S joint: 73.18, Agent-S joint: 73.79}
        - label: res-like
          where: {method.agent: res-like}
          published: {Agent-S alone: 74.78, ViT-S joint: 76.19, Agent-S joint: 74.06}
