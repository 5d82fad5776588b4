"""A plain Flask app around a SavedModel: python -m benchmarks.flask_twin SAVED_MODEL PORT."""

import logging
import sys

import flask
import numpy as np
import tensorflow as tf

app = flask.Flask(__name__)
model = tf.saved_model.load(sys.argv[1])


@app.post("/v1/models/<name>:predict")
def predict(name):
    images = np.array(flask.request.get_json()["instances"], np.uint8)
    probabilities = model.signatures["serving_default"](tf.constant(images))["probabilities"]
    return {"predictions": probabilities.numpy().tolist()}


logging.getLogger("werkzeug").setLevel(logging.ERROR)
app.run("127.0.0.1", int(sys.argv[2]))
