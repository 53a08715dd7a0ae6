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
    trainer = getattr(shared("lightning"), "trainer", None)
    if trainer is None:
        steps = run_steps()
        trainer = imported("lightning.Trainer")(max_epochs=ask("max_epochs"), devices=1)
        if steps and kind_of(trainer.max_epochs) == "unknown":
            trainer.max_epochs, trainer.max_steps = -1, steps
    trainer.fit(module, data())
