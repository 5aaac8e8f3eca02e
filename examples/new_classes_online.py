"""Learn digits one class at a time, with no list of classes and no going back to old data."""

from pathlib import Path

from sdrml import MemoryClassifier, MLPClassifier
from sdrml.datasets import read_split

train, test = read_split(Path(__file__).parent.parent / "data" / "mnist.npz")
models = MemoryClassifier(), MLPClassifier()

print("Accuracy on the classes seen so far\nclasses   memory  network")
for digit in range(10):
    new, seen = train.y == digit, test.y <= digit
    scores = [model.partial_fit(train.X[new], train.y[new]).score(test.X[seen], test.y[seen]) for model in models]
    print(f"0..{digit}     {scores[0]:7.2%}  {scores[1]:7.2%}")
