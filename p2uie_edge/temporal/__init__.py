"""What the last few frames can remove and one frame cannot: noise, marine snow and caustics.

    frame ─ working image ─ motion ─ history ─ even contrast ─ tracking picture
                                       └─ the specks, which `snow` takes out of the colour picture

`denoise` uses the same motion, with a history of its own in colour and at full size. Everything else here is
float32 grey, in levels from 0 to 255, whatever the frame's dtype.
"""

CELL = 16  # pixels a side. Motion and noise are estimated once for each cell of the working image.
