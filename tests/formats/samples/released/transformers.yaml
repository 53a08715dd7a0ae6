version: 1
run: {steps: 200}
schedules:
  - name: transformers-cosine-min-lr
    lr: 4.0e-05
    call: transformers.get_scheduler
    args:
      name: cosine_with_min_lr
      num_warmup_steps: 6
      num_training_steps: 200
      scheduler_specific_kwargs: {min_lr_rate: 0.1}
  - name: cosine
    run: {steps: 100}
    lr: 2.0e-05
    call: transformers.get_scheduler
    args: {name: cosine, num_warmup_steps: 8, num_training_steps: 100}
    optimizer: {weight_decay: 0.0}
    meta:
      read:
        from: trainer-ratio.yaml, as Trainer arguments
        found: {learning_rate: '2e-5', max_steps: '100', warmup_ratio: '0.07', lr_scheduler_type: cosine}
        remarks: {yaml-number: 'learning_rate: 2e-5', warmup-ratio: 'warmup_steps: 8'}
