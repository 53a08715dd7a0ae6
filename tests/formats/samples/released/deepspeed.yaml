version: 1
run: {steps: 300}
schedules:
  - name: WarmupCosineLR
    lr: 3.0e-04
    call: deepspeed.WarmupCosineLR
    args: {total_num_steps: 300, warmup_num_steps: 40, cos_min_ratio: 0.1}
    optimizer:
      name: adamw
      weight_decay: 0.0
      no_decay: []
    meta:
      read:
        from: deepspeed-cosine.json, as a DeepSpeed config
        found: {scheduler.type: WarmupCosineLR, scheduler.params.total_num_steps: '300', scheduler.params.warmup_num_steps: '40',
          scheduler.params.cos_min_ratio: '0.1', optimizer.params.lr: '3e-4', optimizer.type: AdamW}
        assumed: ['The warmup is logarithmic, DeepSpeed''s default.', 'warmup_min_ratio is 0, the default.']
