# Question: does a CNN teach DeiT better than a transformer does? (DeiT's Table 2)
# Run:      bootvit study deit_teachers data.source=FOLDER --out out/deit_teachers
# Cost:     5 teachers and 5 students of 300 epochs, and 5 fine-tunings
# Expect:   not yet run
# Limits:   crops come from each image's centre square and the rate ends at 0, so no difference from the paper is shown
recipe:
  data: {source: imagenet, val_as_test: true, val_fraction: 0, fit: centre, centre: 0.875, flip: true, zoom: 0.08, augment: deit, repeats: 3}
  model: {name: deit_b_distilled, drop_path: 0.1}
  method: {name: scratch}
  optim: {lr: 1e-3, warmup: 0.0167, decay_all: false, clip: null}
  train: {epochs: 300, batch_size: 1024, accumulate: 16, tests: 20} # pieces of 64 fit a 24 GB GPU
design: grid
arms:
  deit: {model.name: deit_b}
  y4: {model.name: timm/regnety_040}
  y8: {model.name: timm/regnety_080}
  y12: {model.name: timm/regnety_120}
  y16: {model.name: timm/regnety_160}
  from_deit: {method: {name: distil, teacher: "arm:deit"}}
  from_y4: {method: {name: distil, teacher: "arm:y4"}}
  from_y8: {method: {name: distil, teacher: "arm:y8"}}
  from_y12: {method: {name: distil, teacher: "arm:y12"}}
  from_y16: {method: {name: distil, teacher: "arm:y16"}}
  # The teachers still see 224 px here; the paper's see 384.
  from_deit_384: &larger
    model.init: arm:from_deit
    method: {name: distil, teacher: "arm:deit"}
    data.image_size: 384
    data.centre: 1
    model.drop_path: 0
    optim.lr: 5e-6
    optim.weight_decay: 1e-8
    train: {epochs: 30, batch_size: 512}
  from_y4_384: {<<: *larger, model.init: "arm:from_y4", method: {name: distil, teacher: "arm:y4"}}
  from_y8_384: {<<: *larger, model.init: "arm:from_y8", method: {name: distil, teacher: "arm:y8"}}
  from_y12_384: {<<: *larger, model.init: "arm:from_y12", method: {name: distil, teacher: "arm:y12"}}
  from_y16_384: {<<: *larger, model.init: "arm:from_y16", method: {name: distil, teacher: "arm:y16"}}
report:
  baseline: deit
  tables:
    table2:
      title: "Table 2: teachers"
      metric: test_accuracy
      columns: [{label: top-1}]
      rows:
        - {label: "DeiT-B", arm: deit, published: {top-1: 81.8}}
        - {label: "student of DeiT-B", arm: from_deit, published: {top-1: 81.9}}
        - {label: "student of DeiT-B, at 384", arm: from_deit_384, published: {top-1: 83.1}}
        - {label: "RegNetY-4GF", arm: y4, published: {top-1: 80.0}}
        - {label: "student of RegNetY-4GF", arm: from_y4, published: {top-1: 82.7}}
        - {label: "student of RegNetY-4GF, at 384", arm: from_y4_384, published: {top-1: 83.6}}
        - {label: "RegNetY-8GF", arm: y8, published: {top-1: 81.7}}
        - {label: "student of RegNetY-8GF", arm: from_y8, published: {top-1: 82.7}}
        - {label: "student of RegNetY-8GF, at 384", arm: from_y8_384, published: {top-1: 83.8}}
        - {label: "RegNetY-12GF", arm: y12, published: {top-1: 82.4}}
        - {label: "student of RegNetY-12GF", arm: from_y12, published: {top-1: 83.1}}
        - {label: "student of RegNetY-12GF, at 384", arm: from_y12_384, published: {top-1: 84.1}}
        - {label: "RegNetY-16GF", arm: y16, published: {top-1: 82.9}}
        - {label: "student of RegNetY-16GF", arm: from_y16, published: {top-1: 83.1}}
        - {label: "student of RegNetY-16GF, at 384", arm: from_y16_384, published: {top-1: 84.2}}
