"""keras.optimizers.schedules, on TensorFlow."""
