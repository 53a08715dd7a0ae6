"""For parts of scripts: a Trainer that is not imported, and a module that nothing trains."""

# ruff: noqa: F821
# mypy: ignore-errors


def Trainer(*args, **kwargs):
    is_lightnings = not args and not [k for k in ("model", "args", "optimizers") if k in kwargs]
    return imported("lightning.Trainer" if is_lightnings else "transformers.Trainer")(
        *args, **kwargs
    )


def module_with(method):
    class Module(imported("lightning.LightningModule")):
        configure_optimizers = method

    return Module()


def fit_alone(module):
    class Alone(imported("lightning.Trainer")):
        def _add_scheduler(self, given, monitor):
            super()._add_scheduler(given, monitor)
            config = self.lr_scheduler_configs[-1]
            total = own_total(config["scheduler"])
            if total and config["interval"] == "step" and kind_of(self.max_epochs) == "unknown":
                note("The run is as long as the scheduler's own total.")
                self.max_epochs, self.max_steps = -1, total

    trainer = getattr(shared("lightning"), "trainer", None)
    if trainer is None:
        steps = run_steps()
        trainer = Alone(max_epochs=ask("max_epochs"), devices=1)
        if steps and kind_of(trainer.max_epochs) == "unknown":
            trainer.max_epochs, trainer.max_steps = -1, steps
    trainer.fit(module, data())
