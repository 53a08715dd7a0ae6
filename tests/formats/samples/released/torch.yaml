version: 1
run: {steps: 100}
schedules:
  - name: torch-chained
    lr: 0.1
    call: torch.optim.lr_scheduler.ChainedScheduler
    args:
      schedulers:
        - call: torch.optim.lr_scheduler.LinearLR
          args: {start_factor: 0.1, total_iters: 20}
        - call: torch.optim.lr_scheduler.CosineAnnealingLR
          args: {T_max: 100}
  - name: torch-lambda
    lr: 0.01
    call: torch.optim.lr_scheduler.LambdaLR
    args:
      lr_lambda: {function: 'lambda step: min((step + 1) / 10, 0.97 ** (step - 9))'}
  - name: torch-one-cycle
    run: {steps: 300}
    lr: 0.1
    call: torch.optim.lr_scheduler.OneCycleLR
    args: {max_lr: 0.1, total_steps: 300, three_phase: true}
  - name: torch-sequential-per-epoch
    run: {epochs: 30, steps_per_epoch: 10}
    lr: 0.5
    step_every: epoch
    call: torch.optim.lr_scheduler.SequentialLR
    args:
      schedulers:
        - call: torch.optim.lr_scheduler.LinearLR
          args: {start_factor: 0.01, total_iters: 5}
        - call: torch.optim.lr_scheduler.CosineAnnealingLR
          args: {T_max: 25}
      milestones: [5]
