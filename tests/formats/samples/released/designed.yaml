version: 1
run: {steps: 3000}
schedules:
  - name: trunk
    peak_lr: 5.0e-04
    warmup: {length: 40}
    phases:
      - {shape: constant}
      - {shape: linear, length: 20%}
  - name: early
    from: {schedule: trunk, at: 800}
    run: {steps: 1000}
    phases:
      - {shape: one_minus_sqrt, to: 2%}
  - name: fine-tune
    run: {steps: 500}
    peak_lr: 1.0e-03
    warmup: {length: 50}
    phases:
      - {shape: cosine, to: 10%}
    optimizer:
      groups:
        - name: backbone
          match: [backbone]
          lr_scale: 0.01
  - name: five-phases
    run: {steps: 1480}
    peak_lr: 2.2e-04
    warmup: {length: 20}
    phases:
      - {shape: constant}
      - {shape: cosine, length: 300, to: 50%}
      - {shape: exponential, length: 130, to: 2.2e-05}
      - {shape: constant, length: 33}
      - {shape: constant, length: 17, to: 7.3e-06}
  - name: step-drops-in-epochs
    run: {epochs: 9, dataset_size: 10000, batch_size: 16, devices: 2, accumulation: 3}
    peak_lr: 0.4
    warmup: {length: 0.5 epochs, start: 0.1}
    phases:
      - shape: steps
        milestones: [3 epochs, 6 epochs, 8 epochs]
        factor: 0.1
  - name: restarts-shrinking
    run: {steps: 500}
    peak_lr: 0.05
    warmup: {length: 20}
    phases:
      - {shape: restarts, to: 2%, period: 120, peak_mult: 0.5}
