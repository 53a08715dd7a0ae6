"""optax.schedules, on JAX."""
