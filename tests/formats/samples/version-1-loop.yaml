version: 1
run: {steps: 8, steps_per_epoch: 2}
schedules:
  - name: ExponentialLR
    loop:
      source: |-
        optimizer = torch.optim.SGD([{}, {'lr': 1.0}], lr=0.1)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
        for epoch in range(4):
            for batch in range(2):
                optimizer.step()
            if epoch == 2:
                scheduler.step()
      lines: ['train.py:3', 'train.py:4', 'train.py:5', 'train.py:6', 'train.py:7', 'train.py:10', 'train.py:11']
    assumed: ['`evaluate(model) > 0.5` on line 8 is never true.']
    optimizer:
      name: sgd
      no_decay: []
    meta:
      read:
        from: train.py, as Python
        found: {the main group: group 0}
  - name: ExponentialLR, group 1
    loop:
      source: |-
        optimizer = torch.optim.SGD([{}, {'lr': 1.0}], lr=0.1)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
        for epoch in range(4):
            for batch in range(2):
                optimizer.step()
            if epoch == 2:
                scheduler.step()
      lines: ['train.py:3', 'train.py:4', 'train.py:5', 'train.py:6', 'train.py:7', 'train.py:10', 'train.py:11']
      group: 1
    assumed: ['`evaluate(model) > 0.5` on line 8 is never true.']
    optimizer:
      name: sgd
      no_decay: []
    meta:
      read:
        from: train.py, as Python
        found: {the main group: group 0}
