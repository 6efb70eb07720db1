"""A convolutional network of MNIST's size, on whichever back end KERAS_BACKEND names."""

import keras
import numpy as np
from keras import layers

first = keras.backend.image_data_format() == "channels_first"
shape = (1, 28, 28) if first else (28, 28, 1)
images = np.random.rand(64 * 200, *shape).astype("float32")
labels = keras.utils.to_categorical(np.random.randint(10, size=len(images)))

model = keras.Sequential()
model.add(layers.Conv2D(32, 3, activation="relu", input_shape=shape))
model.add(layers.Conv2D(64, 3, activation="relu"))
model.add(layers.MaxPooling2D())
model.add(layers.Flatten())
model.add(layers.Dense(128, activation="relu"))
model.add(layers.Dense(10, activation="softmax"))
model.compile("sgd", "categorical_crossentropy")
model.fit(images, labels, batch_size=64, epochs=10, verbose=0)
