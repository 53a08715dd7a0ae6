# Saved by format version 1, with every key in use. It must open whole in every later release.
version: 1
run:
  epochs: 4
  dataset_size: 6400
  batch_size: 8
  devices: 2
  accumulation: 2
  drop_last: true
  sequence_length: 512
schedules:
  - name: trunk é
    peak_lr: 1.0e-03
    min_lr: 1.0e-06
    warmup: {length: 0.25 epochs, start: 1%, shape: cosine, mode: scale}
    phases:
      - {shape: constant}
      - {shape: polynomial, length: 1600 samples, to: 80%, power: 0.5}
      - {shape: inverse_sqrt, length: 50, timescale: 150}
      - {shape: steps, length: 10%, milestones: [600, 640], factor: 0.5}
      - {shape: restarts, length: 2.4576M tokens, to: 1.0e-05, period: 50, period_mult: 2, peak_mult: 0.5}
    optimizer:
      name: adamw
      weight_decay: 0.1
      betas: [0.9, 0.95]
      epsilon: 1.0e-06
      loss_scale: 128.0
      no_decay: [bias, embed]
      groups:
        - {name: backbone, match: [encoder], lr_scale: 0.1}
    meta: {source: a sample}
  - name: cooldown
    from: {schedule: trunk é, at: 25%}
    run: {steps: 300}
    phases:
      - {shape: one_minus_sqrt, to: 0.0}
    hidden: true
  - name: own run
    run: {tokens: 1638400, steps_per_epoch: 10, drop_last: null}
    peak_lr: 0.1
    phases:
      - {shape: linear, length: 50, to: 50%}
      - {shape: exponential, to: 1%}
    optimizer: {name: sgd, momentum: 0.9}
view: {selected: own run, backends: [keras], scale: log, axis: epochs}
meta: {saved: 2026-12-25, tags: [no, 1.5, null]}
