"""The characters that represent a document's inline elements in the text of a segment.

They are private-use characters, except BREAK. Ordered markers keep their order in a translation.
Each content marker is a distinct character, so content may move between two ordered markers.
"""

import re

OPENING = "\ue002"  # precedes enclosed words, as <b> does
CLOSING = "\ue003"  # follows enclosed words
STANDALONE = "\ue004"  # is not part of the grammar, as an image or a footnote reference
BREAK = "\n"  # ends a sentence
ORDERED_MARKERS = OPENING + CLOSING + STANDALONE + BREAK

CONTENT = "\U000f0000"  # is part of the grammar, as a code span; the first of its range
FIRST_CONTENT_CODE_POINT = ord(CONTENT)
CONTENT_RANGE = f"{CONTENT}-\U0010ffff"

INLINE_MARKER = re.compile(f"[{ORDERED_MARKERS}{CONTENT_RANGE}]")
