# Question: what does each part of TAPTR add on DAVIS?
# Run:      bootvit study taptr_ablation data.source=./tapvid --address auto --out out/taptr_ablation
# Data:     a folder with Kubric's clips in train/ and DAVIS in test/, in TAP-Vid's format
# Cost:     19 arms x 3 seeds, each on eight GPUs
# Expect:   not yet run. The published figures are from summaries of the paper; v2's were not available.
recipe:
  data: {source: tapvid, val_fraction: 0}
  model: {name: taptr}
  train: {workers: 8}
design: grid
seeds: 3
arms:
  full: {}
  usual_tau: &tau {model.tau: 10000}
  no_encoder: &encoder {<<: *tau, model.encoder_depth: 0}
  no_self: &self {<<: *encoder, model.self_attention: false}
  no_temporal: &temporal {<<: *self, model.temporal_attention: false}
  no_cost: &cost {<<: *temporal, model.cost_volume: false}
  no_cross: {<<: *temporal, model.cross_attention: false}
  no_content: {<<: *cost, model.content_update: false}
  always: {model.handover: always}
  each_layer: {model.cost_refresh: layer}
  never: {model.cost_refresh: never}
  depth_2: {model.depth: 2}
  depth_4: {model.depth: 4}
  last_only: {method.supervised: last}
  v2: &v2 {model.name: taptr_v2, train.steps: 11000}
  v2_unsupervised: &unsupervised {<<: *v2, method.supervised: layers}
  v2_same_weights: {<<: *unsupervised, model.separate_weights: false}
  v2_no_update: &still {<<: *v2, model.position_update: false}
  v2_no_keys: {<<: *still, model.key_aware: false}
report:
  tables:
    components:
      title: TAPTR's components
      costs: [parameters]
      columns: &scores
        - {label: Jaccard, metric: test_average_jaccard}
        - {label: position, metric: test_position_accuracy}
        - {label: occlusion, metric: test_occlusion_accuracy}
      rows:
        - {label: 1 full model, arm: full, published: {Jaccard: 63.0, position: 76.1, occlusion: 91.1}}
        - {label: 2 as 1 with the usual tau, arm: usual_tau, published: {Jaccard: 61.9, position: 75.4, occlusion: 90.3}}
        - {label: 3 as 2 without the encoder, arm: no_encoder, published: {Jaccard: 60.9, position: 75.2, occlusion: 88.9}}
        - {label: 4 as 3 without self-attention, arm: no_self, published: {Jaccard: 58.4, position: 72.1, occlusion: 88.3}}
        - {label: 5 as 4 without temporal attention, arm: no_temporal, published: {Jaccard: 51.6, position: 66.7, occlusion: 84.5}}
        - {label: 6 as 5 without the cost volume, arm: no_cost, published: {Jaccard: 46.8, position: 61.3, occlusion: 82.4}}
        - {label: 7 as 5 without cross-attention, arm: no_cross, published: {Jaccard: 50.0, position: 65.0, occlusion: 83.4}}
        - {label: 8 as 6 without the content update, arm: no_content, published: {Jaccard: 45.1, position: 60.0, occlusion: 82.4}}
    choices:
      title: TAPTR's other choices
      costs: [parameters]
      columns: *scores
      rows:
        - {label: full model, arm: full, published: {Jaccard: 63.0}}
        - {label: unlimited hand-over, arm: always, published: {Jaccard: 54.7}}
        - {label: cost volume rebuilt each layer, arm: each_layer, published: {Jaccard: 61.9}}
        - {label: cost volume never rebuilt, arm: never, published: {Jaccard: 63.0}}
        - {label: 2 decoder layers, arm: depth_2, published: {Jaccard: 58.2}}
        - {label: 4 decoder layers, arm: depth_4, published: {Jaccard: 61.6}}
        - {label: loss on the last layer only, arm: last_only, published: {Jaccard: 55.4}}
    update:
      title: TAPTRv2's position update
      costs: [parameters]
      columns: *scores
      rows:
        - {label: no cost volume, arm: v2_no_keys}
        - {label: with key-aware weights, arm: v2_no_update}
        - {label: with the position update, arm: v2_same_weights}
        - {label: with separate weights, arm: v2_unsupervised}
        - {label: with its supervision, arm: v2, published: {Jaccard: 63.5, position: 75.9, occlusion: 91.4}}
