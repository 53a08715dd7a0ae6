# With the optional keys that the first release lacked. It must open whole in every later release.
version: 1
run: {steps: 200, assumed_steps_per_epoch: 10}
schedules:
  - name: each epoch
    lr: 1.0
    step_every: epoch
    call: torch.optim.lr_scheduler.StepLR
    args: {step_size: 5, gamma: 0.5}
  - name: stretched
    lr: 1.0
    call: custom.StretchedLR
    args:
      base_scheduler:
        call: torch.optim.lr_scheduler.StepLR
        args: {step_size: 20, gamma: 0.5}
      branch_step: 50
      old_steps: 100
      new_steps: 200
