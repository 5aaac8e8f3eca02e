"""The classic recipe: 784-200-100-10 with ReLU and softmax, trained by plain SGD on one sample at a time."""

from pathlib import Path

from sdrml import MLPClassifier
from sdrml.datasets import read_split
from sdrml.metrics import classification_report
from sdrml.optim import SGD

train, test = read_split(Path(__file__).parent.parent / "data" / "mnist.npz")
model = MLPClassifier(
    hidden_layer_sizes=(200, 100),
    optimizer=SGD(learning_rate=0.001),
    batch_size=1,
    epochs=10,
    init_range=0.1,
    dropout=0,
    label_smoothing=0,
    standardize=False,
    progress=True,
).fit(train.X / 255, train.y)

for epoch, (loss, accuracy) in enumerate(zip(model.history_["loss"], model.history_["accuracy"], strict=True), 1):
    print(f"epoch {epoch:2}  loss {loss:.4f}  training accuracy {accuracy:.2%}")
print(classification_report(test.y, model.predict(test.X / 255)))
