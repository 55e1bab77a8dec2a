recipe:
  model: {depth: 1, width: 4, heads: 1, dropout: 0}
  method: {name: shared, agent: base}
  data: {fraction: 0.1}
  train: {steps: 10, batch_size: 32, precision: fp32, device: cpu, checkpoint_seconds: 0}
space:
  method.beta: [1, 10]
arms:
  shared: {}
  baseline: {method.name: scratch}
