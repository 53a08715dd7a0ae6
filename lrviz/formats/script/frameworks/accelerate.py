"""Accelerate's prepare and accumulate."""

# ruff: noqa: F821
# mypy: ignore-errors


class GradientAccumulationPlugin(Unseen):
    def __init__(self, num_steps=1, sync_with_dataloader=True, **others):
        self.num_steps, self.sync_with_dataloader = num_steps, sync_with_dataloader


class DataLoaderConfiguration(Unseen):
    def __init__(self, split_batches=False, **others):
        self.split_batches = split_batches


class Accelerator(Unseen):
    def __init__(
        self,
        gradient_accumulation_steps=1,
        gradient_accumulation_plugin=None,
        split_batches=False,
        dataloader_config=None,
        step_scheduler_with_optimizer=True,
        **others,
    ):
        plugin = gradient_accumulation_plugin or GradientAccumulationPlugin(
            gradient_accumulation_steps
        )
        self.gradient_accumulation_steps = plugin.num_steps
        self.syncs_at_the_end = plugin.sync_with_dataloader
        self.split_batches = dataloader_config.split_batches if dataloader_config else split_batches
        self.steps_with_optimizer = step_scheduler_with_optimizer
        self.num_processes = known_devices() or one_process()
        self.state = Namespace(num_processes=self.num_processes, deepspeed_plugin=None)
        self.sync_gradients, self.optimizer_step_was_skipped = True, False
        self.accumulated, self.is_last_batch = 0, False

    def prepare(self, *objects, **kwargs):
        prepared = [self._prepared(each) for each in objects]
        return prepared[0] if len(prepared) == 1 else tuple(prepared)

    prepare_model = prepare_optimizer = prepare_scheduler = prepare_data_loader = prepare

    def _prepared(self, given):
        processes = 1 if self.split_batches else self.num_processes
        accumulates = self.gradient_accumulation_steps != 1
        if kind_of(given) == "optimizer" and accumulates:
            return _Optimizer(given, self)
        if kind_of(given) in ("scheduler", "plateau") and isinstance(given, LRScheduler):
            is_changed = self.steps_with_optimizer and (accumulates or processes != 1)
            return _Scheduler(given, self, processes) if is_changed else given
        if not is_loader(given):
            return given
        loader = sharded(given, processes)
        if accumulates and self.syncs_at_the_end:
            loader.on_batch = lambda index: setattr(self, "is_last_batch", index + 1 == len(loader))
        return loader

    def accumulate(self, *models):
        if self.gradient_accumulation_steps != 1:
            self.accumulated = 0 if self.is_last_batch else self.accumulated + 1
            self.sync_gradients = self.accumulated % self.gradient_accumulation_steps == 0
        yield


class _Optimizer(Unseen):
    def __init__(self, optimizer, accelerator):
        self.optimizer, self.param_groups = optimizer, optimizer.param_groups
        self.is_due = lambda: accelerator.sync_gradients

    def step(self, closure=None):
        if self.is_due():
            self.optimizer.step(closure)


class _Scheduler:
    def __init__(self, scheduler, accelerator, processes):
        self.scheduler, self.processes = scheduler, processes
        self.is_due = lambda: accelerator.sync_gradients

    def __getattr__(self, name):
        return getattr(self.scheduler, name)

    def step(self, *args, **kwargs):
        if not self.is_due():
            return
        has_an_end = type(self.scheduler).__name__ == "OneCycleLR"
        for _ in [0] * self.processes:
            if not has_an_end or self.scheduler._step_count <= self.scheduler.total_steps:
                self.scheduler.step(*args, **kwargs)


def notebook_launcher(function, args=(), **kwargs):
    return function(*args)
