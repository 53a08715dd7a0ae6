version: 1
run: {steps: 100}
schedules:
  - name: rmsprop
    peak_lr: 0.01
    optimizer:
      name: torch.optim.RMSprop
      args: {alpha: 0.9, centered: true}
      weight_decay: 0.001
  - name: inherits
    from: {schedule: rmsprop, at: 50}
  - name: changes
    from: {schedule: rmsprop, at: 50}
    optimizer: {name: sgd, momentum: 0.9}
  - name: clipped
    peak_lr: 0.01
    optimizer:
      name: adam
      args: {amsgrad: true, clipnorm: 1.0}
  - name: stand-in
    peak_lr: 0.01
    optimizer: {third_party: paged_adamw_8bit}
