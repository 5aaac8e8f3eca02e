"""Rough times of basic steps on one core, in nanoseconds.

`map_chunks` and `slices` are told a job's time per item as a sum of these. From it they decide whether other threads
are worth waking, and how often to look for Ctrl-C. An estimate within a factor of three is good enough.
"""

READ_BYTE = 1 / 8  # read or clear a byte of a large array
COPY_BYTE = 1 / 4
CHECKSUM_BYTE = 1.0

TEST_VALUE = 1 / 4  # compare a number with a bound
ADD_VALUE = 1 / 2  # add a number to a running sum, or update it in place
CONVERT_VALUE = 1.0  # read a number of any type and layout as float32
RANK_VALUE = 1.0  # take part in choosing the largest few

MULTIPLY_ADD = 1 / 30  # inside a product of dense matrices
MULTIPLY_ADD_BYTES = 1 / 200  # the same in bytes
SCATTERED_ADD = 1 / 15  # add a value that is found through an index

WRITE_CELL = 4.0  # of a table that is larger than the caches
FETCH_SLOT = 20.0
COUNT_CELL = 1.0
