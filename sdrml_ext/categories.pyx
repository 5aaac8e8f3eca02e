"""Number the distinct texts of a column, and give each row the code of its number.

A text is known by its size and its first HEAD_BYTES bytes, which are compared as two words with zeros past its end.
Only a longer text has a tail, which is compared last:

    text                      head                      tail
    red                       red..... ........
    San Francisco County      San Fran cisco Co         unty
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcmp, memcpy, memset

from sdrml_ext.simd cimport i32, i64, intp, prefetch, require, u8, u64
from sdrml_ext.texts cimport mix64

import numpy as np

ctypedef fused offset:
    i32
    i64

cdef enum:
    NONE = -1
    HEAD_BYTES = 16
    FIRST_ROOM = 64  # texts
    MOST_ROOM = 1 << 28
    BUCKETS_PER_TEXT = 4  # with so few in use, a look-up seldom needs a second try
    USUAL_LEN = 8  # the default sdr_len
    ROWS_AHEAD = 64  # between the prefetch of a row and its writing

cdef struct Entry:
    u64 head[2]
    i64 size
    i64 start  # of the whole text in `spellings`

# The bytes from HEAD_BYTES - n on are a mask that keeps the first n bytes of a head.
cdef u8 MASKS[2 * HEAD_BYTES]
memset(MASKS, 0xFF, HEAD_BYTES)


cdef inline u64 word_at(const u8* start) noexcept nogil:
    cdef u64 word
    memcpy(&word, start, sizeof(u64))
    return word


cdef inline u64 hash_text(u64 first, u64 second, const u8* text, intp size) noexcept nogil:
    """`first` and `second` are the words of its head."""
    cdef u64 mixed = first * <u64>0x9E3779B97F4A7C15ULL + size
    cdef intp done = HEAD_BYTES
    mixed = (mixed ^ (mixed >> 32) ^ second) * <u64>0xC2B2AE3D27D4EB4FULL
    while done < size:  # the last word ends with the text, and so may overlap the one before
        mixed = mix64(mixed) ^ word_at(text + min(done, size - 8))
        done += 8
    return (mixed ^ (mixed >> 32)) * <u64>0x94D049BB133111EBULL >> 32


@cython.final
cdef class TextNumbers:
    """The texts seen so far, numbered from 0 in order of their first appearance. One thread may use it at a time."""

    cdef i64[:, ::1] entries  # an Entry per row
    cdef i32[::1] buckets  # a text's number, or NONE; their count is a power of 2
    cdef u8[::1] spellings  # the texts, end to end
    cdef intp n_spelled
    cdef readonly intp n_texts

    def __init__(self):
        self.entries = np.empty((0, sizeof(Entry) // sizeof(i64)), np.int64)
        self.spellings = np.empty(FIRST_ROOM * HEAD_BYTES, np.uint8)
        self.grow_entries()

    @property
    def nbytes(self):
        return self.entries.nbytes + self.buckets.nbytes + self.spellings.nbytes

    def texts(self, intp start):
        """Return the texts from number `start` on, as strings."""
        require(start >= 0, "start must not be negative")
        cdef const Entry* entries = <const Entry*>&self.entries[0, 0]
        cdef const char* spellings = <const char*>&self.spellings[0]
        cdef intp i
        return [PyUnicode_DecodeUTF8(spellings + entries[i].start, entries[i].size, NULL)
                for i in range(start, self.n_texts)]

    def number(self, const u8[::1] data not None, offsets, i32[::1] numbers not None):
        """Write the number of each text data[offsets[i]:offsets[i + 1]]. The offsets are int32 or int64."""
        cdef const i32[::1] narrow
        cdef const i64[::1] wide
        cdef const u8* first = &data[0] if data.shape[0] else <const u8*>b""
        require(len(offsets) == numbers.shape[0] + 1, "numbers must have an entry per text")
        if numbers.shape[0] == 0:
            return
        if offsets.itemsize == sizeof(i32):
            narrow = offsets
            with nogil:
                number_texts(self, first, data.shape[0], &narrow[0], &numbers[0], numbers.shape[0])
        else:
            wide = offsets
            with nogil:
                number_texts(self, first, data.shape[0], &wide[0], &numbers[0], numbers.shape[0])

    cdef int add(self, u64 first, u64 second, const u8* text, intp size) except -1 nogil:
        if self.n_texts == self.entries.shape[0] or self.n_spelled + size >= self.spellings.shape[0]:
            with gil:
                if self.n_texts == self.entries.shape[0]:
                    self.grow_entries()
                if self.n_spelled + size >= self.spellings.shape[0]:
                    self.grow_spellings(2 * (self.n_spelled + size))
        cdef Entry* entry = <Entry*>&self.entries[self.n_texts, 0]
        entry.head[0], entry.head[1], entry.size, entry.start = first, second, size, self.n_spelled
        memcpy(&self.spellings[self.n_spelled], text, size)
        self.file(self.n_texts)
        self.n_spelled += size
        self.n_texts += 1
        return 0

    cdef void file(self, i32 number) noexcept nogil:
        cdef const Entry* entry = <const Entry*>&self.entries[number, 0]
        cdef u64 last = self.buckets.shape[0] - 1
        cdef u64 bucket = hash_text(entry.head[0], entry.head[1], &self.spellings[entry.start], entry.size) & last
        while self.buckets[bucket] != NONE:
            bucket = (bucket + 1) & last
        self.buckets[bucket] = number

    cdef int grow_entries(self) except -1:
        cdef intp number, room = max(2 * self.n_texts, <intp>FIRST_ROOM)
        require(room <= MOST_ROOM, "a column may have 2**28 distinct texts")
        entries = np.empty((room, self.entries.shape[1]), np.int64)
        entries[:self.n_texts] = self.entries
        self.entries, self.buckets = entries, np.full(BUCKETS_PER_TEXT * room, NONE, np.int32)
        for number in range(self.n_texts):
            self.file(number)
        return 0

    cdef int grow_spellings(self, intp room) except -1:
        cdef u8[::1] spellings = np.empty(room, np.uint8)
        memcpy(&spellings[0], &self.spellings[0], self.n_spelled)
        self.spellings = spellings
        return 0


cdef int number_texts(TextNumbers known, const u8* data, intp n_bytes, const offset* offsets, i32* numbers,
                      intp n_rows) except -1 nogil:
    cdef const Entry* entries = <const Entry*>&known.entries[0, 0]
    cdef const i32* buckets = &known.buckets[0]
    cdef u64 first, second, bucket, last = known.buckets.shape[0] - 1
    cdef u8 padded[HEAD_BYTES]
    cdef const u8* text
    cdef const u8* head
    cdef const u8* mask
    cdef const Entry* entry
    cdef intp row, start, size
    cdef i32 number
    for row in range(n_rows):
        start, size = offsets[row], <intp>offsets[row + 1] - offsets[row]
        if not 0 <= start <= start + size <= n_bytes:
            with gil:
                raise ValueError("each text must lie within the data")
        text = head = data + start
        if start + HEAD_BYTES > n_bytes:  # a whole head cannot be read so near the end
            memset(padded, 0, HEAD_BYTES)
            head = <const u8*>memcpy(padded, text, size)
        mask = MASKS + <intp>HEAD_BYTES - min(size, <intp>HEAD_BYTES)
        first, second = word_at(head) & word_at(mask), word_at(head + 8) & word_at(mask + 8)
        bucket = hash_text(first, second, text, size) & last
        while True:
            number = buckets[bucket]
            if number == NONE:
                number = known.n_texts
                known.add(first, second, text, size)
                entries, buckets = <const Entry*>&known.entries[0, 0], &known.buckets[0]
                last = known.buckets.shape[0] - 1
                break
            entry = entries + number
            if (entry.head[0] ^ first) | (entry.head[1] ^ second) | <u64>(entry.size ^ size) == 0:
                if size <= HEAD_BYTES or memcmp(&known.spellings[entry.start], text, size) == 0:
                    break
            bucket = (bucket + 1) & last
        numbers[row] = number
    return 0


def copy_codes(const i32[:, ::1] codes not None, const i32[::1] numbers not None, i32[:, ::1] out not None,
               intp first_column):
    """Write codes[numbers[i]] into row i of `out`, from `first_column` on."""
    cdef intp row = 0, n_rows = numbers.shape[0], n_codes = codes.shape[0], sdr_len = codes.shape[1]
    cdef intp row_step = out.shape[1]
    require(out.shape[0] == n_rows, "out must have a row per number")
    require(sdr_len > 0 and 0 <= first_column <= row_step - sdr_len, "the codes must fit into the rows of out")
    if n_rows == 0:
        return
    require(n_codes > 0, "each number must be that of a code")
    cdef const i32* first_code = &codes[0, 0]
    cdef const i32* number = &numbers[0]
    cdef i32* target = &out[0, first_column]
    with nogil:
        while row < n_rows and 0 <= number[row] < n_codes:
            prefetch(target + ROWS_AHEAD * row_step)
            if sdr_len == USUAL_LEN:  # a copy of a constant size is a vector move, and not a call
                memcpy(target, first_code + <intp>number[row] * USUAL_LEN, USUAL_LEN * sizeof(i32))
            else:
                memcpy(target, first_code + number[row] * sdr_len, sdr_len * sizeof(i32))
            target += row_step
            row += 1
    require(row == n_rows, "each number must be that of a code")
