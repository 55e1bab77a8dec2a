# Question: can a tiny TAPTR, and a tiny TAPTRv2, learn to track points on moving sprites?
# Run:      bootvit study tracking --out out/tracking
# Cost:     2 arms x 2 seeds; about 13 minutes on two CPU cores
# Expect:   val_average_jaccard above 40, where a tracker that never moves scores 11; docs/measurements.md has the figures
recipe:
  data: {source: sprites}
  train: {steps: 7000, validations: 7}
design: grid
seeds: 2
arms:
  v2: {model.name: taptr_v2_tiny}
  v1: {model.name: taptr_tiny}
