model: {name: vit_s, depth: 1, width: 8, heads: 1, patch: 4, dropout: 0}
method: {name: scratch}
data: {image_size: 12, val_fraction: 0.25}
optim: {lr: 0.01}
train: {steps: 20, batch_size: 8, precision: fp32, device: cpu, report: false}
