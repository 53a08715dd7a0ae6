version: 1
run: {epochs: 4, steps_per_epoch: 50}
schedules:
  - name: ModelScope
    lr: 0.01
    call: modelscope.Warmup
    args:
      base_scheduler:
        call: torch.optim.lr_scheduler.CosineAnnealingLR
        args: {T_max: 200}
      type: LinearWarmup
      warmup_iters: 60
      warmup_ratio: 0.1
    optimizer:
      name: sgd
      no_decay: []
    meta:
      read:
        from: modelscope-linear-cosine.json, as a ModelScope config
        found: {train.lr_scheduler.T_max: '200', train.lr_scheduler.type: CosineAnnealingLR, train.lr_scheduler.options.warmup.type: LinearWarmup,
          train.lr_scheduler.options.warmup.warmup_iters: '60', train.lr_scheduler.options.by_epoch: 'false',
          train.max_epochs: '4', train.optimizer.lr: '0.01', train.optimizer.type: SGD}
        assumed: ['train.lr_scheduler.options.warmup.warmup_ratio is 0.1, the default.', 'train.optimizer.options.cumulative_iters
            is 1, the default.']
  - name: Graphcore BERT
    run: {steps: 200, batch_size: 8, devices: 4, accumulation: 10}
    call: graphcore.UpDown
    args: {max_learning_rate: 6.0e-03, warmup_frac: 0.128, total_steps: 200}
    optimizer: {name: lamb, weight_decay: 0.01}
    meta:
      read:
        from: graphcore-up-down.json, as a Graphcore BERT config
        found: {optimizer_opts.learning_rate.schedule_name: up_down, optimizer_opts.learning_rate.max_learning_rate: '6e-3',
          optimizer_opts.learning_rate.warmup_frac: '0.128', global_batch.micro_batch_size: '8', global_batch.replicas: '4',
          global_batch.grad_acc_steps_per_replica: '10', total_num_train_samples: '64000', optimizer_opts.name: LAMB,
          optimizer_opts.weight_decay_rate: '0.01'}
  - name: SageMakerCV
    run: {steps: 400}
    call: sagemakercv.Warmup
    args:
      base_schedule:
        call: keras.optimizers.schedules.CosineDecay
        args: {initial_learning_rate: 0.02, decay_steps: 400, alpha: 0.02}
      warmup_steps: 100
      warmup_ratio: 0.1
      overlap: true
    optimizer: {name: sgd, weight_decay: 1.0e-04, momentum: 0.9}
    meta:
      read:
        from: sagemakercv-cosine-overlap.yaml, as a SageMakerCV config
        found: {SOLVER.LR: '0.02', SOLVER.MAX_ITERS: '400', SOLVER.SCHEDULE: CosineDecay, SOLVER.WARMUP_STEPS: '100'}
        assumed: ['SOLVER.ALPHA is 0.02, the default.', 'SOLVER.WARM_UP_RATIO is 0.1, the default.', 'SOLVER.WARMUP_OVERLAP
            is true, the default.', 'SOLVER.OPTIMIZER is Momentum, the default.', 'SOLVER.WEIGHT_DECAY
            is 1e-4, the default.', 'SOLVER.MOMENTUM is 0.9, the default.']
