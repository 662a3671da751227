"""What one request may ask of the service, and how much work may be in flight."""

MAX_BODY_BYTES = 128 * 2**20  # few samples are larger
MAX_JSON_BYTES = 16 * 2**20  # JSON takes about ten times its size once it is parsed
MAX_ROWS = 100_000
MAX_CELLS = 25_000_000  # of a table once it is read, which a small packed file can far exceed
MAX_QUERIES = 1000  # rows whose neighbours are asked for
MAX_NEIGHBORS = 1000  # for each; with `MAX_QUERIES`, an answer of about 150 MB
MAX_IN_FLIGHT = 16  # requests; with `MAX_BODY_BYTES`, at most 2 GB of bodies
SECONDS_TO_SEND = 60.0  # or a client that stalls would keep its place for ever
SECONDS_TO_READ = 60.0  # for an uploaded table, as for an uploaded sample
READER_MEMORY_BYTES = 4 * 2**30


class TooLargeError(Exception):
    """A request is over one of these limits."""
