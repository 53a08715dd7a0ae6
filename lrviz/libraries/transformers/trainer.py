"""How a Trainer takes an exported scheduler, and keeps its own optimizer."""

# Under DeepSpeed, Trainer silently drops a scheduler that it was given in any other way.
SCHEDULER_TRAINER = """\
class MyTrainer(transformers.Trainer):
    def create_scheduler(self, num_training_steps, optimizer=None):
        if self.lr_scheduler is None:
            self.lr_scheduler = build_scheduler(optimizer or self.optimizer)
        return self.lr_scheduler
"""
