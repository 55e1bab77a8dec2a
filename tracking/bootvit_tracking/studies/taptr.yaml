# Question: do TAPTR and TAPTRv2 reach their published scores on TAP-Vid's DAVIS?
# Run:      bootvit study taptr data.source=./tapvid --address auto --out out/taptr
# Data:     a folder with Kubric's clips in train/ and DAVIS in test/, in TAP-Vid's format
# Cost:     2 arms x 3 seeds, each on eight GPUs
# Expect:   not yet run. The published figures are from TAPTRv3's table; the length of v2's training is recalled.
recipe:
  data: {source: tapvid, val_fraction: 0}
  train: {workers: 8}
design: grid
seeds: 3
arms:
  v1: {model.name: taptr}
  v2: {model.name: taptr_v2, train.steps: 11000}
report:
  tables:
    davis:
      title: DAVIS, first mode
      costs: [parameters, time]
      columns:
        - {label: Jaccard, metric: test_average_jaccard}
        - {label: position, metric: test_position_accuracy}
        - {label: occlusion, metric: test_occlusion_accuracy}
      rows:
        - {label: TAPTR, arm: v1, published: {Jaccard: 63.0, position: 76.1, occlusion: 91.1}}
        - {label: TAPTRv2, arm: v2, published: {Jaccard: 63.5, position: 75.9, occlusion: 91.4}}
