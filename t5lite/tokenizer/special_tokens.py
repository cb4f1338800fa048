"""The special tokens that every T5 vocabulary has."""

PAD_ID, EOS_ID, UNK_ID = 0, 1, 2
SPECIAL_TOKENS = ["<pad>", "</s>", "<unk>"]  # in id order
SENTINEL_TOKENS = [f"<extra_id_{number}>" for number in reversed(range(100))]  # in id order
WORD_BOUNDARY = "▁"  # SentencePiece's marker for the space before a word
