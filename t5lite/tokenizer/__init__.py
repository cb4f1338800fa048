"""SentencePiece, vocabulary extension and word alignment."""
