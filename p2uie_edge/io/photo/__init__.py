"""Photos. Only the tables of formats are here, so that planning a job loads no codec."""

# Suffix: the format that is written under it.
PHOTOS = {
    ".jpg": "JPEG", ".jpeg": "JPEG", ".jfif": "JPEG", ".mpo": "JPEG", ".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF",
    ".bmp": "BMP", ".webp": "WEBP", ".pgm": "PPM", ".ppm": "PPM", ".pnm": "PPM",
}  # fmt: skip
# Suffix that can be read but not written: the suffix to add to its output's name.
READ_ONLY = {".heic": ".jpg", ".heif": ".jpg", ".hif": ".jpg"}
_RAW = ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .orf .rw2 .raf .pef .srw .gpr .raw .iiq .3fr .x3f"
REFUSED = dict.fromkeys(
    _RAW.split(), "camera RAW is not supported: develop it to 16-bit TIFF first, as with: dcraw_emu -w -6 -T FILE"
)
