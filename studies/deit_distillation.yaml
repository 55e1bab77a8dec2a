# Question: what do soft, hard and token distillation add to DeiT on ImageNet? (DeiT's Table 3)
# Run:      bootvit study deit_distillation data.source=FOLDER --out out/deit_distillation
# Cost:     13 runs of 300 epochs and 5 fine-tunings; the paper's DeiT-B took 53 h on 8 GPUs
# Expect:   not yet run
# Limits:   crops come from each image's centre square and the rate ends at 0, so no difference from the paper is shown
recipe:
  data: {source: imagenet, val_as_test: true, val_fraction: 0, fit: centre, centre: 0.875, flip: true, zoom: 0.08, augment: deit, repeats: 3}
  model: {name: deit_b, drop_path: 0.1}
  method: {name: scratch}
  optim: {lr: 1e-3, warmup: 0.0167, decay_all: false, clip: null}
  train: {epochs: 300, batch_size: 1024, accumulate: 16, tests: 20} # pieces of 64 fit a 24 GB GPU
design: grid
arms:
  plain_ti: {model.name: deit_ti}
  soft_ti: {model.name: deit_ti, method: {name: distil, teacher: "arm:teacher", targets: soft}}
  hard_ti: {model.name: deit_ti, method: {name: distil, teacher: "arm:teacher"}}
  token_ti: {model.name: deit_ti_distilled, method: {name: distil, teacher: "arm:teacher"}}
  plain_s: {model.name: deit_s}
  soft_s: {model.name: deit_s, method: {name: distil, teacher: "arm:teacher", targets: soft}}
  hard_s: {model.name: deit_s, method: {name: distil, teacher: "arm:teacher"}}
  token_s: {model.name: deit_s_distilled, method: {name: distil, teacher: "arm:teacher"}}
  plain_b: {model.name: deit_b}
  soft_b: {model.name: deit_b, method: {name: distil, teacher: "arm:teacher", targets: soft}}
  hard_b: {model.name: deit_b, method: {name: distil, teacher: "arm:teacher"}}
  token_b: {model.name: deit_b_distilled, method: {name: distil, teacher: "arm:teacher"}}
  plain_384: &larger
    model.init: arm:plain_b
    data.image_size: 384
    data.centre: 1
    model.drop_path: 0
    optim.lr: 5e-6
    optim.weight_decay: 1e-8
    train: {epochs: 30, batch_size: 512}
  soft_384:
    <<: *larger
    model.init: arm:soft_b
    method: {name: distil, teacher: "arm:teacher_384", targets: soft}
  hard_384:
    <<: *larger
    model.init: arm:hard_b
    method: {name: distil, teacher: "arm:teacher_384"}
  token_384:
    <<: *larger
    model.name: deit_b_distilled
    model.init: arm:token_b
    method: {name: distil, teacher: "arm:teacher_384"}
  teacher: {model.name: timm/regnety_160}
  teacher_384: {<<: *larger, model.name: timm/regnety_160, model.init: "arm:teacher"}
report:
  tables:
    table3:
      title: "Table 3: distillation"
      metric: test_accuracy
      columns: [{label: top-1}]
      rows:
        - {label: "Ti: no distillation", arm: plain_ti, published: {top-1: 72.2}}
        - {label: "Ti: soft", arm: soft_ti, baseline: plain_ti, published: {top-1: 72.2}}
        - {label: "Ti: hard", arm: hard_ti, baseline: plain_ti, published: {top-1: 74.3}}
        - {label: "Ti: token, class head", arm: token_ti, network: class_head, baseline: plain_ti,
           published: {top-1: 73.9}}
        - {label: "Ti: token, distillation head", arm: token_ti, network: distillation_head, baseline: plain_ti,
           published: {top-1: 74.6}}
        - {label: "Ti: token, fused", arm: token_ti, baseline: plain_ti, published: {top-1: 74.5}}
        - {label: "S: no distillation", arm: plain_s, published: {top-1: 79.8}}
        - {label: "S: soft", arm: soft_s, baseline: plain_s, published: {top-1: 79.8}}
        - {label: "S: hard", arm: hard_s, baseline: plain_s, published: {top-1: 80.9}}
        - {label: "S: token, class head", arm: token_s, network: class_head, baseline: plain_s,
           published: {top-1: 80.9}}
        - {label: "S: token, distillation head", arm: token_s, network: distillation_head, baseline: plain_s,
           published: {top-1: 81.1}}
        - {label: "S: token, fused", arm: token_s, baseline: plain_s, published: {top-1: 81.2}}
        - {label: "B: no distillation", arm: plain_b, published: {top-1: 81.8}}
        - {label: "B: soft", arm: soft_b, baseline: plain_b, published: {top-1: 81.8}}
        - {label: "B: hard", arm: hard_b, baseline: plain_b, published: {top-1: 83.0}}
        - {label: "B: token, class head", arm: token_b, network: class_head, baseline: plain_b,
           published: {top-1: 83.0}}
        - {label: "B: token, distillation head", arm: token_b, network: distillation_head, baseline: plain_b,
           published: {top-1: 83.1}}
        - {label: "B: token, fused", arm: token_b, baseline: plain_b, published: {top-1: 83.4}}
        - {label: "B at 384: no distillation", arm: plain_384, published: {top-1: 83.1}}
        - {label: "B at 384: soft", arm: soft_384, baseline: plain_384, published: {top-1: 83.2}}
        - {label: "B at 384: hard", arm: hard_384, baseline: plain_384, published: {top-1: 84.0}}
        - {label: "B at 384: token, class head", arm: token_384, network: class_head, baseline: plain_384,
           published: {top-1: 84.2}}
        - {label: "B at 384: token, distillation head", arm: token_384, network: distillation_head, baseline: plain_384,
           published: {top-1: 84.4}}
        - {label: "B at 384: token, fused", arm: token_384, baseline: plain_384, published: {top-1: 84.5}}
  curves:
    progress:
      title: DeiT-B's accuracy by epoch
      metric: test_accuracy
      lines: [{label: no distillation, arm: plain_b}, {label: hard, arm: hard_b}, {label: token, arm: token_b}]
