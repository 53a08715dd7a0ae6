# Saved by format version 1, with every kind of native argument. It must open whole in every later release.
version: 1
run: {epochs: 10, steps_per_epoch: 10}
schedules:
  - name: nested
    lr: 0.1
    step_every: epoch
    call: modelscope.Warmup
    args:
      base_scheduler:
        call: torch.optim.lr_scheduler.LambdaLR
        args:
          lr_lambda: [{function: "lambda epoch: 0.5"}, {function: "lambda epoch: 1"}]
      type: ConstantWarmup
      warmup_iters: 2
    optimizer:
      groups: [{name: head, match: [head], lr_scale: 2.0}]
  - name: plateau
    lr: 1.0
    call: keras.callbacks.ReduceLROnPlateau
    args: {patience: 1, factor: 0.5}
    metric: [3.0, 2.0, 2.0, 1.0]
  - name: options
    lr: 1.0
    step_every: batch
    call: transformers.get_scheduler
    args: {name: greedy, scheduler_specific_kwargs: {smooth: false, patience: 1000}}
    metric: noisy
  - name: scales
    call: optax.piecewise_constant_schedule
    args: {init_value: 1.0, boundaries_and_scales: {"20": 0.25}}
  - name: sagemakercv
    call: sagemakercv.Warmup
    args:
      base_schedule:
        call: aws.LinearWarmupPolyDecaySchedule
        args: {max_learning_rate: 1.0, end_learning_rate: 0.0, warmup_steps: 60}
      warmup_steps: 5
      overlap: true
  - {name: pyannote, call: pyannote.CosineAnnealingWarmRestarts, args: {max_lr: 0.5}}
  - {name: graphcore, call: graphcore.UpDown, args: {max_learning_rate: 1.0, warmup_frac: 0.5}}
view: {backends: [transformers, optax]}
