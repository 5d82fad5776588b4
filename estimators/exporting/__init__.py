"""Writing a run as a model that needs neither this package nor TensorFlow 2.15."""
