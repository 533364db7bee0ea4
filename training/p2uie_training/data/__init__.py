"""Finding, reading and cropping training photos, and the water model that both recipes use."""
