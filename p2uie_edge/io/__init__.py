"""Reading and writing photos, videos, streams and bags. Nothing here enhances."""
