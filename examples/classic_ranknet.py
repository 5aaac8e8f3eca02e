"""The classic recipe: 46-20-1 with sigmoid units, and a step for each pair. usage: classic_ranknet.py TRAIN TEST"""

import sys

from sdrml import RankNet, metrics
from sdrml.datasets import read_letor
from sdrml.optim import SGD

if len(sys.argv) != 3:
    sys.exit(__doc__)
train = read_letor(sys.argv[1])
test = read_letor(sys.argv[2], n_features=train.X.shape[1])
model = RankNet(
    hidden_layer_sizes=(20,),
    epochs=20,
    activation="sigmoid",
    update="pair",
    optimizer=SGD(learning_rate=0.001),
    init_range=0.5,
    dropout=0,
    standardize=False,
).fit(train.X, train.y, train.qid)

print(f"{len(metrics.query_pairs(train.y, train.qid)):,} training pairs; misordered after each epoch:")
print(*(f"{share:.1%}" for share in model.history_["misordered"]))
ranking = test.y, model.predict(test.X), test.qid
print(f"Test: {metrics.misordered_pairs(*ranking):.1%} misordered, NDCG@10 {metrics.ndcg(*ranking):.3f}")
model.plot_history("ranknet.png")
