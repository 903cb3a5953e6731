"""Rows that are read on demand, and that keep a log of it."""

import threading

from capsnet.data._rows import Rows


class Watched(Rows):
    def __init__(self, array, chunk=1):
        super().__init__(array.shape, array.dtype, chunk)
        self.array, self.reads, self.threads = array, [], set()

    def read(self, rows):
        assert rows.size
        assert (rows[1:] > rows[:-1]).all()
        self.reads.append(rows)
        self.threads.add(threading.current_thread())
        return self.array[rows]
