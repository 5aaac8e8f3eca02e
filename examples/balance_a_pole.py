"""Balance a pole on a cart, by learning on line how good each push is in each state.

Each of the two pushes has an SDRRegressor for its value: 0 if the pole will stay up, and towards -1 the sooner it will
fall. After every step that value moves towards the best value of the next state. This is Q-learning.
"""

import math

import numpy as np

from sdrml import ScalarEncoder, SDRRegressor

LIMITS = np.array([2.4, 3.0, 0.21, 3.0])  # the cart's position and speed, and the pole's angle and speed
FORCES = -10.0, 10.0  # newtons
CART_MASS, POLE_MASS, HALF_LENGTH, GRAVITY, TIME_STEP = 1.0, 0.1, 0.5, 9.8, 0.02
GOAL = 500  # steps, which are ten seconds
DISCOUNT = 0.98


def step(state: np.ndarray, force: float) -> np.ndarray:
    position, speed, angle, spin = state.tolist()
    mass, sin, cos = CART_MASS + POLE_MASS, math.sin(angle), math.cos(angle)
    push = (force + POLE_MASS * HALF_LENGTH * spin**2 * sin) / mass
    turning = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / mass))
    speeding = push - POLE_MASS * HALF_LENGTH * turning * cos / mass
    changes = np.array([speed, speeding, spin, turning])
    return np.array([position, speed, angle, spin]) + TIME_STEP * changes


encoder = ScalarEncoder(48, 12).fit([-LIMITS, LIMITS])
models = [SDRRegressor(learning_rate=0.3, sdr_size=encoder.sdr_size_) for _ in FORCES]
for model in models:
    model.fit(encoder.encode(np.zeros((1, 4))), 0.0)  # every push starts out as good, so each one gets tried


def run_episode(rng: np.random.Generator, curiosity: float) -> int:
    """Return the number of steps for which the pole stayed up. A share `curiosity` of the pushes is random."""
    state = rng.uniform(-0.05, 0.05, 4)
    code = encoder.encode(state[None])
    values = [model.predict(code)[0] for model in models]
    for n_steps in range(GOAL):
        push = int(rng.integers(2) if rng.random() < curiosity else values[1] > values[0])
        state, last_code = step(state, FORCES[push]), code
        if abs(state[0]) > LIMITS[0] or abs(state[2]) > LIMITS[2]:
            models[push].partial_fit(last_code, -1.0)
            return n_steps
        code = encoder.encode(state[None])
        values = [model.predict(code)[0] for model in models]
        models[push].partial_fit(last_code, DISCOUNT * min(max(values), 0))
    return GOAL


rng, lengths = np.random.default_rng(0), []
while len(lengths) < 1000 and lengths[-10:] != [GOAL] * 10:
    lengths.append(run_episode(rng, curiosity=0.98 ** len(lengths)))
    if len(lengths) % 20 == 0:
        print(f"episodes {len(lengths) - 19:3} to {len(lengths):3}: up for {np.mean(lengths[-20:]):3.0f} steps")
print(f"After {len(lengths)} episodes, the pole stayed up for {np.mean(lengths[-10:]) / GOAL:.0%} of the last ten.")
