"""Watch seven months of New York's taxi rides, one reading at a time, and print each alarm.

The detector is told nothing of the series: not its range, nor that it has a daily and a weekly cycle.
"""

import csv
import gzip
from datetime import date, datetime
from pathlib import Path

from sdrml import AnomalyDetector

EVENTS = {
    "the marathon": date(2014, 11, 2),
    "Thanksgiving": date(2014, 11, 27),
    "Christmas": date(2014, 12, 25),
    "New Year": date(2015, 1, 1),
    "a snowstorm": date(2015, 1, 27),
}

detector = AnomalyDetector()
with gzip.open(Path(__file__).parent.parent / "data" / "nyc_taxi.csv.gz", "rt") as file:
    for row in csv.DictReader(file):
        time, passengers = datetime.fromisoformat(row["timestamp"]), float(row["value"])
        (score,) = detector.update(passengers, time)
        if score >= detector.threshold:
            near = [f"near {name}" for name, day in EVENTS.items() if abs((time.date() - day).days) <= 2]
            print(f"{time:%a %Y-%m-%d %H:%M}  {passengers:6,.0f} passengers  score {score:.2f} ", *near)
