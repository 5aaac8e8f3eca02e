import numpy as np

FIRST_DAY: int
LAST_DAY: int
TIME_OF_DAY: int
DAY_OF_WEEK: int
SEASON: int

def write_numbers(
    values: np.ndarray,
    scales: np.ndarray,
    sdr_size: int,
    sdr_len: int,
    first_bit: int,
    out: np.ndarray,
    first_column: int,
) -> None: ...
def write_times(
    ticks: np.ndarray,
    ticks_per_second: int,
    zone: np.ndarray | None,
    zone_first_day: int,
    parts: np.ndarray,
    sdr_size: int,
    sdr_len: int,
    first_bit: int,
    out: np.ndarray,
    first_column: int,
) -> int: ...
def write_categories(
    hashes: np.ndarray, sdr_size: int, sdr_len: int, first_bit: int, out: np.ndarray, first_column: int
) -> None: ...
