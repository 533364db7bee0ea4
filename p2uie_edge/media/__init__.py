"""Photos, videos, streams and bags: everything that reads or writes frames."""
