"""The classic perceptron experiments, and what naive Bayes sees. usage: bitmap_experiments.py TRAIN TEST

Takes two files of 32x32 bitmaps, and writes its pictures to the current folder.
"""

import sys
from typing import Any

import numpy as np

from sdrml import NaiveBayes, Perceptron, plots
from sdrml.datasets import read_samples
from sdrml.metrics import classification_report

if len(sys.argv) != 3:
    sys.exit(__doc__)
train, test = map(read_samples, sys.argv[1:])
SEEDS, EPOCHS = range(10), 200


def curves(**options: Any) -> np.ndarray:
    """Test accuracy by seed and epoch, for the plain perceptron with no averaging."""
    models = [Perceptron(EPOCHS, average=False, random_state=seed, **options) for seed in SEEDS]
    return np.array([m.fit(train.X, train.y, (test.X, test.y)).history_["validation_accuracy"] for m in models])


runs = {"zero start": curves(), "zero start, no bias": curves(bias=False)}
runs |= {
    f"random start, rate {rate:g}": curves(init="random", learning_rate=rate) for rate in (1, 0.1, 0.01, 1e-3, 1e-4)
}
runs["random start, rate 0.01, no bias"] = curves(init="random", bias=False)
print(f"Test accuracy in %, mean and deviation over {len(SEEDS)} seeds, after 1, 20 and {EPOCHS} epochs")
for name, scores in runs.items():
    print(f"{name:34}", *(f"{100 * at.mean():6.1f} +-{100 * at.std():3.1f}" for at in scores.T[[0, 19, -1]]))
plots.plot_curves(
    {name: scores.mean(axis=0) for name, scores in runs.items()}, "perceptron.png", ylabel="test accuracy"
)
perceptron = Perceptron().fit(train.X, train.y)
plots.plot_images(perceptron.coef_, perceptron.classes_, "weights.png")

bayes = NaiveBayes().fit(train.X, train.y)
report = classification_report(test.y, bayes.predict(test.X))
print(f"\nNaive Bayes\n{report}")
report.plot("confusion.png")
plots.plot_images(bayes.pixel_probabilities_, bayes.classes_, "probabilities.png")
mistakes = report.confusion * (1 - np.eye(len(report.classes)))
true, taken = report.classes[list(np.unravel_index(mistakes.argmax(), mistakes.shape))]
plots.plot_images(np.log(bayes.odds_ratio(true, taken)), [f"log odds, {true} to {taken}"], "odds.png")
typical = bayes.typical_examples(test.X, test.y)
titles = [f"{word} typical {label}" for word in ("most", "least") for label in typical]
plots.plot_images(test.X[np.transpose(list(typical.values())).ravel()], titles, "typical.png", per_line=len(typical))
