"""Split texts into words, and hash each run of n words to 64 bits.

    text      Große  Straße, 12        1. Fold the text: a gap becomes zero bytes, and a letter its plain form.
    folded    grosse00strasse0012      2. List the edges, where a zero byte meets another byte.
    edges     0     6 8      15 17 19  3. Hash the word between each pair of edges.
    2-grams   h(grosse, strasse), h(strasse, 12)

Saved memories hold these hashes, so they must never change.
"""

cimport cython
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from sdrml_ext.simd cimport LANES, compress_positions, count_lanes, i32, i64, intp, require, u8, u32, u64
from sdrml_ext.texts cimport Text, Texts, mix64

import numpy as np

cdef enum:
    N_CHARACTERS = 0x110000
    FOLDED_BYTES = 6  # the most that one character may become; it had at least two
    PADDING = 64  # bytes after a buffer's end, for loads and stores of whole vectors
    STRETCH = 32  # bytes that are folded together if all are ASCII
    PIECE = 2048  # bytes; one accent sends only so many through Python
    MAX_FOLDED = 2147483647 - 2 * PADDING  # so that an edge fits int32

cdef u64 ODD = 0x9E3779B97F4A7C15ULL
cdef u64 HIGH_BITS = 0x8080808080808080ULL

MAX_FOLDED_BYTES = FOLDED_BYTES

cdef struct Folding:
    u8 folded[FOLDED_BYTES]
    u8 size
    u8 stands_alone  # whether `folded` is right whatever characters are next to it

cdef struct Buffer:
    u8* start
    intp room


@cython.final
cdef class Alphabet:
    """What becomes of the characters beyond ASCII. Python is asked once about each character that turns up.

    `fold(code_point)` gives a character's folded bytes, and whether it stands alone. Text near a character that does
    not, such as an accent, goes through `normalise(utf8)` first.
    """

    cdef object fold, normalise
    cdef u64[::1] foldings  # a Folding each, so that threads read and write one whole; 0 until it is known

    def __cinit__(self, fold, normalise):
        self.fold, self.normalise, self.foldings = fold, normalise, np.zeros(N_CHARACTERS, np.uint64)

    cdef int learn(self, u32 character) except -1:
        cdef Folding folding
        cdef bytes folded
        cdef u64 whole
        folded, stands_alone = self.fold(character)
        require(0 < len(folded) <= FOLDED_BYTES, "a character must fold to between one and six bytes")
        memset(&folding, 0, sizeof(Folding))
        memcpy(folding.folded, <const char*>folded, len(folded))
        folding.size, folding.stands_alone = len(folded), stands_alone
        memcpy(&whole, &folding, sizeof(Folding))
        self.foldings[character] = whole
        return 0


cdef inline int reserve(Buffer* buffer, intp n_bytes) except -1 nogil:
    if n_bytes + PADDING <= buffer.room:
        return 0
    cdef intp room = max(n_bytes + PADDING, buffer.room + buffer.room // 2)
    cdef u8* start = <u8*>realloc(buffer.start, room)
    if start == NULL:
        raise MemoryError("there is not enough memory to split a text into words")
    buffer.start, buffer.room = start, room
    return 0


cdef inline u8 fold_ascii(u8 byte) noexcept nogil:
    cdef u8 lower = byte | 32
    cdef u8 kept = byte if (<u8>(byte - 48) < 10) | (byte == 95) else 0  # a digit or the underscore
    return lower if <u8>(lower - 97) < 26 else kept


cdef inline bint fold_stretch(const u8* source, u8* folded, intp n) noexcept nogil:
    """Fold n bytes as if they were ASCII, and say whether they are."""
    cdef intp i
    cdef u8 all_bits = 0
    for i in range(n):
        all_bits |= source[i]
        folded[i] = fold_ascii(source[i])
    return all_bits < 128


cdef inline intp decode(const u8* source, intp n_left, u32* character) noexcept nogil:
    """Read a character beyond ASCII, and return its size. A byte that starts none counts as U+FFFD."""
    cdef intp i, size = 2 + (source[0] >= 0xE0) + (source[0] >= 0xF0)
    cdef u32 value = source[0] & (0x7F >> size)
    character[0] = 0xFFFD
    if source[0] < 0xC0 or size > n_left:
        return 1
    for i in range(1, size):
        value = value << 6 | (source[i] & 0x3F)
    if value < N_CHARACTERS:
        character[0] = value
    return size


cdef inline u64 load_bytes(const u8* start, intp n) noexcept nogil:
    """The first n of 8 readable bytes as a number; all of them if n is more, and 0 if n is not positive."""
    cdef u64 value
    cdef intp half_shift = 4 * min(max(n, 0), 8)  # one shift by 64 would be undefined
    memcpy(&value, start, 8)
    return value & ((<u64>1 << half_shift << half_shift) - 1)


cdef inline u64 hash_bytes(const u8* start, intp size) noexcept nogil:
    """Nearly all words fit 16 bytes, which are hashed without a branch."""
    cdef u64 value = mix64(load_bytes(start, size) ^ mix64(load_bytes(start + 8, size - 8)))
    cdef intp at = 16
    while at < size:
        value = mix64(value * ODD + load_bytes(start + at, size - at))
        at += 8
    return value


cdef inline intp list_edges(const u8* folded, intp size, i32* edges) noexcept nogil:
    """List where words start and end. Zeros follow the text."""
    cdef intp at = 0, n = 0
    cdef int part
    cdef u64 eight, in_word, changes, before = 0
    cdef unsigned mask
    while at <= size:
        in_word = 0
        for part in range(4):
            memcpy(&eight, folded + at + 8 * part, 8)
            # Set the top bit of each byte that is not zero, and gather those bits with one product.
            eight = (((eight & ~HIGH_BITS) + ~HIGH_BITS) | eight) & HIGH_BITS
            in_word |= (eight * <u64>0x0002040810204081ULL >> 56) << 8 * part
        changes, before = in_word ^ (in_word << 1 | before), in_word >> 31
        for part in range(32 // LANES):
            mask = changes >> part * LANES & ((1 << LANES) - 1)
            compress_positions(edges + n, <i32>(at + part * LANES), mask)
            n += count_lanes(mask)
        at += 32
    return n


@cython.final
cdef class Splitter:
    """The scratch memory of one call."""

    cdef Alphabet alphabet
    cdef Buffer folded, edges, words, hashes
    cdef intp n_hashes

    def __dealloc__(self):
        free(self.folded.start)
        free(self.edges.start)
        free(self.words.start)
        free(self.hashes.start)

    cdef intp fold(self, Text text) except -1 nogil:
        """Fill `folded`, and return its size. A piece ends before a space, which nothing merges across."""
        cdef intp stop, start = 0, size = 0
        reserve(&self.folded, text.size)
        while start < text.size:
            stop = min(start + PIECE, text.size)
            while stop < text.size and text.start[stop] != b" ":
                stop += 1
            size, start = self.fold_piece(Text(text.start + start, stop - start), size, False), stop
        return size

    cdef intp fold_piece(self, Text text, intp size_before, bint is_normalised) except -1 nogil:
        """Add to `folded`, and return its new size."""
        reserve(&self.folded, size_before + text.size * (FOLDED_BYTES // 2))
        cdef u8* folded = self.folded.start
        if fold_stretch(text.start, folded + size_before, text.size):
            return size_before + text.size
        cdef intp stop, at = 0, size = size_before
        cdef u32 character
        cdef Folding folding
        while at < text.size:
            stop = min(at + STRETCH, text.size)
            if stop == at + STRETCH and fold_stretch(text.start + at, folded + size, STRETCH):
                at, size = stop, size + STRETCH
            while at < stop:
                if text.start[at] < 128:
                    folded[size] = fold_ascii(text.start[at])
                    at, size = at + 1, size + 1
                    continue
                at += decode(text.start + at, text.size - at, &character)
                if self.alphabet.foldings[character] == 0:
                    with gil:
                        self.alphabet.learn(character)
                memcpy(&folding, &self.alphabet.foldings[character], sizeof(Folding))
                if not (folding.stands_alone or is_normalised):
                    with gil:
                        return self.fold_normalised(text, size_before)
                memcpy(folded + size, &folding, sizeof(Folding))
                size += folding.size
        return size

    cdef intp fold_normalised(self, Text text, intp size_before) except -1:
        cdef bytes normalised = self.alphabet.normalise(text.start[:text.size])
        return self.fold_piece(Text(normalised, len(normalised)), size_before, True)

    cdef intp hash_words(self, Text text) except -1 nogil:
        """Fill `words`, and return their number. A text with no word counts as one word, made of all its bytes."""
        cdef intp i, n_words, size = self.fold(text)
        if size > MAX_FOLDED:
            raise ValueError("a text must take less than 2 GiB once it is normalised")
        memset(self.folded.start + size, 0, PADDING)
        reserve(&self.edges, (size + 2) * sizeof(i32))
        cdef const u8* folded = self.folded.start
        cdef i32* edges = <i32*>self.edges.start
        n_words = list_edges(folded, size, edges) // 2
        reserve(&self.words, n_words * sizeof(u64))
        cdef u64* words = <u64*>self.words.start
        for i in range(n_words):
            words[i] = hash_bytes(folded + edges[2 * i], edges[2 * i + 1] - edges[2 * i])
        if n_words:
            return n_words
        memcpy(self.folded.start, text.start, text.size)
        words[0] = mix64(hash_bytes(folded, text.size) + ODD * (text.size + 1))
        return 1

    cdef intp add(self, Text text, intp ngram) except -1 nogil:
        """Add a text's n-grams to `hashes`, and return their number."""
        cdef intp i, word, n_words = self.hash_words(text)
        ngram = min(ngram, n_words)
        cdef intp n = n_words - ngram + 1
        reserve(&self.hashes, (self.n_hashes + n) * sizeof(u64))
        cdef const u64* words = <u64*>self.words.start
        cdef u64* hashes = <u64*>self.hashes.start + self.n_hashes
        memcpy(hashes, words, n * sizeof(u64))
        for word in range(1, ngram):
            for i in range(n):
                hashes[i] = (hashes[i] ^ hashes[i] >> 29) * ODD + words[i + word]
        self.n_hashes += n
        return n


def hash_ngrams(Texts texts not None, intp start, intp stop, intp ngram, Alphabet alphabet not None):
    """The uint64 hashes of the n-grams of texts start..stop - 1, end to end, and each text's int64 number of them.

    They are in the order of the text, with any repeats. Every text has at least one.
    """
    require(0 <= start <= stop <= texts.n_texts, "the texts must exist")
    require(ngram > 0, "an n-gram has at least one word")
    cdef Splitter splitter = Splitter()
    splitter.alphabet = alphabet
    counts_array = np.empty(stop - start, np.int64)
    cdef i64[::1] counts = counts_array
    cdef intp i
    with nogil:
        for i in range(start, stop):
            counts[i - start] = splitter.add(texts.texts[i], ngram)
    hashes_array = np.empty(splitter.n_hashes, np.uint64)
    cdef u64[::1] hashes = hashes_array
    if splitter.n_hashes:
        with nogil:
            memcpy(&hashes[0], splitter.hashes.start, splitter.n_hashes * sizeof(u64))
    return hashes_array, counts_array
